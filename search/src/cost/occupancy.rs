//! How many waves of a kernel fit on a SIMD.

use crate::cost::model::Limit;
use crate::cost::sharing::Occupancy;
use waitless_ir::semantics::{Ids, LARGEST_WORKGROUP, Workgroup};
use waitless_ir::{Entry, Function, Launch, Reg};

/// The waves that registers and LDS leave room for. None if the function is no kernel or shader, or has yet to get its registers.
fn fitting(function: &Function, limit: &impl Fn(Limit) -> u32, workgroup: &Workgroup) -> Option<u32> {
    if !matches!(function.entry, Entry::Kernel | Entry::Shader) || function.has_virtual_registers {
        return None;
    }
    let launch = &function.launch;
    let vgprs = launch.vgprs.or(launch.used_vgprs).unwrap_or_else(|| {
        match (function.named_registers(Reg::VGPRS), function.named_registers(Reg::AGPRS)) {
            (vgprs, agprs) if limit(Limit::SharesAgprs) != 0 => vgprs.next_multiple_of(Launch::AGPR_ALIGNMENT) + agprs,
            (vgprs, agprs) => vgprs.max(agprs),
        }
    });
    let granule = limit(Limit::VgprGranule).max(1);
    let by_vgprs = limit(Limit::Vgprs) / granule / vgprs.div_ceil(granule).max(1);
    let declared = launch.descriptor.get("next_free_sgpr").and_then(|count| count.parse().ok());
    let with_reserved =
        || declared.unwrap_or_else(|| function.named_registers(Reg::SGPRS)).saturating_add(Launch::RESERVED_SGPRS);
    let sgprs = launch.used_sgprs.filter(|_| declared.is_none()).unwrap_or_else(with_reserved).max(1);
    let waves = by_vgprs.min(limit(Limit::Sgprs) / sgprs).min(limit(Limit::Waves));
    let (simds, size) = (limit(Limit::Simds).max(1), workgroup.waves() as u32);
    let by_lds = launch.lds_bytes.and_then(|bytes| (1024 * limit(Limit::Lds)).checked_div(bytes));
    // Only whole workgroups are launched. The largest size is also what a compiler states if it knows of none.
    let is_sized = workgroup.size.is_some() || workgroup.most.is_some_and(|most| most < LARGEST_WORKGROUP);
    let workgroups = by_lds.into_iter().chain(is_sized.then(|| (waves * simds / size).max(1))).min();
    Some(workgroups.map_or(waves, |count| waves.min(count.saturating_mul(size).div_ceil(simds))))
}

/// The occupancy of a function. `waves` is the user's figure, if there is one.
pub(crate) fn occupancy(function: &Function, limit: impl Fn(Limit) -> u32, waves: Option<u32>) -> Occupancy {
    let workgroup = Workgroup::new(function, &[], Ids::Free);
    let waves = waves.or_else(|| fitting(function, &limit, &workgroup)).unwrap_or(1).max(1);
    let on_one_simd = workgroup.most.map_or(1, |_| (workgroup.waves() as u32).div_ceil(limit(Limit::Simds).max(1)));
    Occupancy { waves, together: on_one_simd.clamp(1, waves) }
}
