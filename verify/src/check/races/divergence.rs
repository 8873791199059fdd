//! Barriers that only some of the running waves reach.
//!
//! The hardware pairs the n-th arrivals of all waves, wherever those stand. That is as intended if waves run separate
//! copies of the code, or if some are held back by a barrier and the others make up for it, as in a ping-pong schedule.

use super::launches::describe;
use crate::check::machine::Machine;
use crate::check::report::Finding;
use crate::simulate::workgroup::Run;
use itertools::Itertools;
use waitless_ir::Remark;
use waitless_ir::spec::RuleId;

/// Two waves that arrive at different barriers, and of which the first passes more in all.
pub struct Mismatch {
    waves: [usize; 2],
    /// The barriers of each, from the first at which they differ.
    barriers: [Vec<u32>; 2],
}

/// The mismatches of a run that has ended.
pub fn mismatches(run: &Run) -> Vec<Mismatch> {
    let barriers =
        run.waves.iter().map(|wave| wave.arrivals.iter().map(|&time| wave.trace[time as usize - 1]).collect_vec());
    let distinct = barriers.enumerate().filter(|_| run.has_ended).unique_by(|(_, all)| all.clone()).collect_vec();
    let mismatch = |(wave, longer): &(usize, Vec<u32>), (other, shorter): &(usize, Vec<u32>)| {
        let first = longer
            .iter()
            .zip(shorter)
            .position(|(own, other)| own != other)
            .filter(|_| longer.len() > shorter.len())?;
        Some(Mismatch { waves: [*wave, *other], barriers: [longer[first..].to_vec(), shorter[first..].to_vec()] })
    };
    distinct.iter().cartesian_product(&distinct).filter_map(|(own, other)| mismatch(own, other)).collect()
}

impl Mismatch {
    /// Whether the two miss each other at a barrier that both reach, other than by one being held back before a loop.
    pub fn is_wrong(&self) -> bool {
        let [longer, shorter] = &self.barriers;
        let is_shared = |it: &&u32| longer.contains(it);
        let is_held_back =
            !longer[1..].contains(&longer[0]) && shorter.iter().duplicates().filter(is_shared).count() > 1;
        shorter.iter().any(|it| is_shared(&it)) && !is_held_back
    }

    pub fn lines(&self, machine: &Machine) -> [u32; 2] {
        [0, 1].map(|side| machine.function.insts[self.barriers[side][0] as usize].line)
    }

    pub fn finding(&self, machine: &Machine, rule: RuleId, run: &Run) -> Finding {
        let ([wave, other], [line, other_line]) = (self.waves, self.lines(machine));
        let steps = vec![
            Remark::new(other_line, format!("wave {other} arrives here meanwhile, and both go on")),
            Remark::new(line, format!("wave {wave} arrives at this barrier, which wave {other} passes by")),
        ];
        let repair = format!("move the barrier on line {line} to where all waves reach it");
        Finding::of_run(
            machine,
            rule,
            [1, 0].map(|side| self.barriers[side][0] as usize),
            steps,
            repair,
            describe(run.inputs),
        )
    }
}
