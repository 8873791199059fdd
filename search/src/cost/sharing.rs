//! How waves share a SIMD.
//!
//! A wave that runs alone keeps its busiest unit in use for some share of its time. That unit idles only while no wave
//! wants it, and waves are taken to want it independently. So the time for each wave falls with more waves, and tends
//! to the unit's own time, which it never beats.

use serde::Deserialize;
use std::ops::{AddAssign, Index, IndexMut};
use strum::{EnumCount, IntoStaticStr, VariantArray};

/// What the waves of a SIMD compete for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Resource {
    Issue,
    Scalar,
    Vector,
    Transcendental,
    Matrix,
    Lds,
    Memory,
}

/// A path to memory, which carries one transfer at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Path {
    Lds,
    Memory,
}

impl Path {
    pub fn resource(self) -> Resource {
        match self {
            Path::Lds => Resource::Lds,
            Path::Memory => Resource::Memory,
        }
    }
}

/// The cycles for which some code uses each resource.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work([f64; Resource::COUNT]);

impl Index<Resource> for Work {
    type Output = f64;

    fn index(&self, resource: Resource) -> &f64 {
        &self.0[resource as usize]
    }
}

impl IndexMut<Resource> for Work {
    fn index_mut(&mut self, resource: Resource) -> &mut f64 {
        &mut self.0[resource as usize]
    }
}

impl Work {
    pub fn add(&mut self, other: &Work, times: f64) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, cycles)| *sum += times * cycles);
    }

    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The resource that is used longest, and for how long.
    pub fn busiest(&self) -> (Resource, f64) {
        let each = Resource::VARIANTS.iter().map(|&resource| (resource, self[resource]));
        each.fold((Resource::Issue, 0.0), |most, next| if next.1 >= most.1 { next } else { most })
    }
}

/// The waves on one SIMD.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Occupancy {
    pub waves: u32,
    /// How many of them belong to one workgroup.
    pub together: u32,
}

/// What some code asks of a SIMD, for one wave.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Its cycles if the wave is alone.
    pub alone: f64,
    /// The part of those in which it waits for memory or at a barrier.
    pub waiting: f64,
    /// Whether it has a barrier, which keeps the waves of a workgroup in step.
    pub has_barrier: bool,
    pub work: Work,
}

impl AddAssign<&Demand> for Demand {
    fn add_assign(&mut self, other: &Demand) {
        self.alone += other.alone;
        self.waiting += other.waiting;
        self.has_barrier |= other.has_barrier;
        self.work.add(&other.work, 1.0);
    }
}

/// The cycles for each of `count` independent users, of which one alone takes `alone` and uses a unit for `busy`.
fn each_of(count: f64, alone: f64, busy: f64) -> f64 {
    match alone.max(busy) {
        alone if count <= 1.0 || busy <= 0.0 => alone / count,
        alone => busy / -f64::exp_m1(count * f64::ln_1p(-busy / alone)),
    }
}

impl Demand {
    /// The cycles that the SIMD spends on each wave.
    pub fn shared(&self, occupancy: Occupancy) -> f64 {
        let (_, busy) = self.work.busiest();
        let in_step = f64::from(if self.has_barrier { occupancy.together } else { 1 });
        // Waves that are in step wait for memory at the same time. Only those of another workgroup can hide that.
        let running = (self.alone - self.waiting).max(busy);
        let workgroup = self.alone.max(busy) - running + in_step * each_of(in_step, running, busy);
        each_of(f64::from(occupancy.waves) / in_step, workgroup, in_step * busy) / in_step
    }
}
