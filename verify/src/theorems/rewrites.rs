//! The rewrites of the search are sound, with symbolic counts, offsets and registers.
//!
//! Each theorem states a rewrite's side condition and proves it enough, on the machine of [`Queue`] and with the
//! product's own tables for ages and encodings. The search's code is not read here, and need not be trusted: every
//! program that it proposes is proved again before it is written.

use super::Job;
use super::proof::Proof;
use super::queue::Queue;
use super::swap::{Uses, commute};
use super::terms::{Arena, FALSE, Num, Table, Truth, all, some, sum};
use super::transfer::{AGELESS, GONE, age_of, any_queue, capacity, describes, track, waiting};
use crate::check::machine::Effect;
use itertools::Itertools;
use std::sync::Arc;
use waitless_ir::{Inst, Result, Rules, Site};
use z3::ast::BV;

const COUNTS: &str =
    "every counter, age and count, any number of operations in between, and every state of the machine";

/// One theorem for each of the named rewrites. One that has none stays undecided.
pub(super) fn jobs(rules: &Arc<Rules>, rewrites: &[String]) -> Vec<Job<'static>> {
    let job = |name: &String| {
        let (rules, subject) = (rules.clone(), name.clone());
        Job::new(format!("rewrite/{}/{name}", rules.target), move |proof| prove(&subject, &rules, proof))
    };
    rewrites.iter().map(job).collect()
}

/// A counter in any state, of which the checker knows an age.
struct Scene {
    facts: Vec<Truth>,
    queue: Queue,
    age: Num,
    capacity: i64,
    /// The age after a wait, by count and age.
    waited: Table,
    /// The count that completes an age.
    weakest: Table,
    /// The count that the instructions for a count really wait for.
    encoded: Table,
}

impl Scene {
    fn count(&mut self, name: &str) -> Num {
        let count = Num::any(name);
        self.facts.push(count.within(0, self.capacity));
        count
    }

    fn weakest(&self, age: Num) -> Num {
        self.weakest.at(0.into(), age)
    }

    fn wait(&mut self, queue: Queue, count: Num) -> Queue {
        queue.wait(self.encoded.at(0.into(), count), &mut self.facts)
    }
}

/// Proves a claim for each kind of queue.
fn on_counters(rules: &Rules, proof: &mut Proof, claim: &str, build: fn(&mut Scene) -> Truth) {
    proof.states(claim, COUNTS);
    for (id, event) in (0..).zip(&rules.events).unique_by(|it| (it.1.counter, it.1.queue.is_some())) {
        let (_terms, most, mut facts) = (Arena::open(), i64::from(capacity(event, rules)), Vec::new());
        let effects = (0..=most).map(|count| waiting(&Effect::default(), event, count, rules)).collect_vec();
        let encoded = |_, count: i64| {
            let waits = rules.wait_insts(&[(event.counter, count as u8)]);
            let counts = waits.iter().flat_map(|wait| rules.counts(Site::alone(wait)));
            counts.filter(|it| it.0 == event.counter).map(|it| i64::from(it.1)).min().unwrap_or(most)
        };
        let (queue, age) = (any_queue(event, rules, &mut facts), Num::any("age"));
        facts.extend([age.within(AGELESS, most), describes(age, queue), queue.pending]);
        let mut scene = Scene {
            facts,
            queue,
            age,
            capacity: most,
            waited: Table::of(0..=most, AGELESS..=most, |count, age| {
                age_of(track(id, age).after(&effects[count as usize], rules))
            }),
            weakest: Table::of(0..=0, AGELESS..=most, |_, age| track(id, age).own.weakest_wait(rules).1.into()),
            encoded: Table::of(0..=0, 0..=most, encoded),
        };
        let holds = build(&mut scene);
        proof.shows(&format!("it holds for {}", event.name), all(scene.facts), holds);
    }
}

fn prove(rewrite: &str, rules: &Rules, proof: &mut Proof) -> Result<()> {
    let mut counters = |claim, build| on_counters(rules, proof, claim, build);
    match rewrite {
        "issue" => counters("An instruction needs no wait for an event that its own count completes.", |scene| {
            let count = scene.count("count");
            scene.facts.push(scene.waited.at(count, scene.age).is(GONE));
            !scene.queue.wait(count, &mut scene.facts).pending
        }),
        "await" => {
            counters("One wait for the least of the weakest counts of some events completes each of them.", |scene| {
                let count = scene.count("others").min(scene.weakest(scene.age));
                !scene.wait(scene.queue, count).pending
            })
        }
        "combine-waits" => counters(
            "A wait for min(a, b - k) does the work of one for a and, k operations later, one for b.",
            |scene| {
                let [first, second, own, others] = ["first", "second", "own", "others"].map(|name| scene.count(name));
                scene.facts.push(second.ge(own + others));
                let waited = scene.wait(scene.queue, first.min(second - own - others));
                waited.count().le(first)
                    & waited.issue(own, others, Truth::any("upset"), &mut scene.facts).count().le(second)
            },
        ),
        "defer-wait" => counters(
            "A wait for n may sink past k operations of its queue as one for n + k, or for 0 if they disorder it.",
            |scene| {
                let ([count, own, others], upset) =
                    (["count", "own", "others"].map(|name| scene.count(name)), Truth::any("upset"));
                scene.facts.push(scene.waited.at(count, scene.age).is(GONE));
                let later = scene.queue.issue(own, others, upset, &mut scene.facts);
                let count = (upset | scene.age.is(AGELESS)).pick(0, (count + own).min(scene.capacity - 1));
                !scene.wait(later, count).pending
            },
        ),
        "hoist-wait" | "await-early" => counters(
            "An event that an earlier wait has completed needs no later one, whatever issues in between.",
            |scene| {
                let [own, others] = ["own", "others"].map(|name| scene.count(name));
                let waited = scene.wait(scene.queue, scene.weakest(scene.age));
                !waited.issue(own, others, Truth::any("upset"), &mut scene.facts).pending
            },
        ),
        "drop-needless" => counters(
            "A count may rise, or its wait go, if the checker then still finds the same of an event.",
            |scene| {
                let [old, new] = ["old", "new"].map(|name| scene.count(name));
                let known = scene.waited.at(old, scene.age);
                scene.facts.extend([new.gt(old), scene.waited.at(new, scene.age).is(known)]);
                describes(known, scene.wait(scene.queue, new))
            },
        ),
        "pad" => pad(rules, proof)?,
        "hoist-access" | "fill-shadow" => motion(rewrite == "hoist-access", proof),
        "rename-register" => renaming(proof),
        "cross-blocks" => crossing(proof),
        "promote-constant" => promotion(proof),
        "merge-accesses" => merges(rules, proof)?,
        _ => proof.leave_open("there is no theorem for this rewrite"),
    }
    Ok(())
}

fn pad(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim =
        "Each s_nop that pads a hazard supplies what it is counted for, so the padding ends with the hazard over.";
    proof.states(claim, "by induction, every missing distance");
    let longest = rules.value(rules.classes.longest_nop, Site::alone(&Inst::parse("s_nop 0", rules)?));
    let nops: Vec<Inst> = (0..longest).map(|count| Inst::parse(&format!("s_nop {count}"), rules)).try_collect()?;
    let supplied = |_, states: i64| rules.value(rules.classes.wait_states, Site::alone(&nops[states as usize - 1]));
    let [now, harmless, missing] = ["now", "harmless", "missing"].map(Num::any);
    let states = missing.min(longest);
    let later = now + Table::of(0..=0, 1..=longest, supplied).at(0.into(), states);
    let given = missing.gt(0) & harmless.le(now + missing);
    proof.shows("an s_nop shortens what is missing", given, harmless.le(later + missing - states) & states.gt(0));
    Ok(())
}

fn motion(is_access: bool, proof: &mut Proof) {
    let claim = "An instruction may pass one with which it shares no register that either writes, and no byte that either stores.";
    proof.states(claim, "any two operations, on any registers, offsets and sizes; by induction, moves of any length");
    let (mut moved, passed) = (Uses::any(), Uses::any());
    if !is_access {
        (moved.loads, moved.stores) = (FALSE, FALSE);
    }
    // Any byte of each. They lie in different memories, or at different offsets from one base.
    let [(first, size, byte), (other_first, other_size, other_byte)] =
        [(); 2].map(|()| (Num::any("offset"), Num::any("size"), Num::any("byte")));
    let (same_memory, same_base, same_byte) =
        (Truth::any("same_memory"), Truth::any("same_base"), Truth::any("same_byte"));
    let lie = byte.within(first, first + size - 1) & other_byte.within(other_first, other_first + other_size - 1);
    let is_real = lie & same_byte.implies(same_memory & same_base.implies(byte.is(other_byte)));
    let is_apart = !same_memory | same_base & ((first + size).le(other_first) | (other_first + other_size).le(first));
    let (agree, known) = commute([&moved, &passed], same_byte);
    proof.shows("the move changes no value", is_real & known & moved.may_pass(&passed, !is_apart, true), agree);
}

fn renaming(proof: &mut Proof) {
    let claim = "A value may live in another register, if that is dead and no instruction writes it for all its life.";
    proof.states(claim, "any operation, in an active lane or not; by induction, lives of any length");
    // One lane of the value's own register and of the free one, in the input and in the output.
    let [own, free, new_own, new_free, result] = ["own", "free", "new_own", "new_free", "result"].map(Num::any);
    let [is_active, is_alive, is_free_read] = ["active", "alive", "free_is_read_later"].map(Truth::any);
    let related = |is_alive: Truth, [own, free, new_own, new_free]: [Num; 4]| {
        (is_active & is_alive).implies(new_free.is(own))
            & (!is_active).implies(new_own.is(own))
            & (!is_active | is_free_read).implies(new_free.is(free))
    };
    let (start, is_dead) = ([own, free, new_own, new_free], is_active.implies(!is_free_read));
    let defined = [is_active.pick(result, own), free, new_own, is_active.pick(result, new_free)];
    proof.shows("its definition starts its life", is_dead & related(is_alive, start), related(!FALSE, defined));
    proof.shows("a reader gets the value", is_active & related(!FALSE, start), new_free.is(own));
    // Once the value is dead, both programs may write either register.
    let overwritten = [own, is_active.pick(result, free), new_own, is_active.pick(result, new_free)];
    let is_mended = related(FALSE, overwritten) & overwritten[1].is(overwritten[3]);
    proof.shows("the next write to the free register makes it agree in every lane", related(FALSE, start), is_mended);
}

fn crossing(proof: &mut Proof) {
    let claim = "An instruction without an effect may pass the branch before its block, if the branch does not read \
        its results and they are dead on the other edge.";
    proof.states(claim, "any operation and any branch, on any registers");
    let (mut moved, mut branch) = (Uses::any(), Uses::any());
    (moved.loads, moved.stores, branch.loads, branch.stores) = (FALSE, FALSE, FALSE, FALSE);
    let (agree, known) = commute([&moved, &branch], FALSE);
    proof.shows("on its own edge, the move changes no value", known & moved.may_pass(&branch, FALSE, true), agree);
    let live = Uses::any().reads;
    let is_dead = all(moved.writes.iter().zip(&live).map(|(&written, &is_live)| !(written & is_live)));
    let is_kept = |(&written, &is_live): (&Truth, &Truth)| {
        let old = Num::any("old");
        is_live.implies(written.pick(Num::any("result"), old).is(old))
    };
    proof.shows("on the other, it changes no live register", is_dead, all(moved.writes.iter().zip(&live).map(is_kept)));
}

fn promotion(proof: &mut Proof) {
    let claim = "An access keeps its address when it takes its distance from an anchor as its offset.";
    proof.states(claim, "every base, constant and anchor of 64 bits, added in two halves; every offset of 24 bits");
    let [base, constant, anchor] = ["base", "constant", "anchor"].map(|name| BV::new_const(name, 64));
    let [old, new] = ["old", "new"].map(|name| BV::new_const(name, 24).sign_ext(40));
    let in_halves = |added: &BV| {
        let low = base.extract(31, 0).zero_ext(1) + added.extract(31, 0).zero_ext(1);
        (base.extract(63, 32) + added.extract(63, 32) + low.extract(32, 32).zero_ext(31)).concat(low.extract(31, 0))
    };
    proof.shows("two halves and a carry make the sum", !FALSE, in_halves(&anchor).eq(&base + &anchor).into());
    let is_distance = new.eq(&constant + &old - &anchor);
    proof.shows("the address stays", is_distance.into(), (&base + &anchor + &new).eq(&base + &constant + &old).into());
}

fn merges(rules: &Rules, proof: &mut Proof) -> Result<()> {
    let claim = "Each word of a merged access has the address and the register that it had in its part.";
    let bounds = "every base, offset and first register; parts of 1 to 16 words; addresses that wrap at 32 or 64 bits; \
        every pair of LDS accesses, with a new base or without; every two masks of image channels";
    proof.states(claim, bounds);
    for bits in [32, 64] {
        let [base, offset, next, first, words, word] = ["base", "offset", "next", "first", "words", "word"]
            .map(|name| BV::new_const(format!("{name}{bits}"), bits));
        let given = words.bvuge(1) & words.bvule(16) & word.bvult(16) & next.eq(&offset + &words * 4);
        // The first part keeps its place. A word of the second comes `words` later in the merged access.
        let place = &words + &word;
        let same_address = (&base + &offset + &place * 4).eq(&base + &next + &word * 4);
        let same_register = (&first + &place).eq(&first + &words + &word);
        proof.shows(&format!("neighbours widen, in {bits} bits"), given.into(), (same_address & same_register).into());
    }
    for name in ["read2_b32 v[0:1]", "read2st64_b32 v[0:1]", "read2_b64 v[0:3]", "read2st64_b64 v[0:3]"] {
        let pair = Inst::parse(&format!("ds_{name}, v4 offset1:1"), rules)?;
        let stride = if name.contains("b64") { 8 } else { 4 } * if name.contains("st64") { 64 } else { 1 };
        let hardware = rules.named_value("pair_stride", Site::alone(&pair)).unwrap_or_default() as u64;
        let [address, offset, rebase] = ["address", "offset", "rebase"].map(|name| BV::new_const(name, 32));
        let left = &offset - &rebase;
        let field = left.bvudiv(stride);
        let given = offset.bvult(1 << 16) & rebase.bvule(&offset) & left.bvurem(stride).eq(0) & field.bvule(255);
        let reached = &address + &rebase + field.extract(7, 0).zero_ext(24) * hardware;
        proof.shows(
            &format!("an element of {} keeps its address", pair.opcode.stem),
            given.into(),
            reached.eq(&address + &offset).into(),
        );
    }
    let [low, high] = ["low", "high"].map(|name| [(); 4].map(|()| Truth::any(name)));
    let is_below = all((0..4).flat_map(|at| (0..=at).map(move |under| !(low[at] & high[under]))));
    let before = |mask: [Truth; 4], channel: usize| sum(mask[..channel].iter().map(|bit| bit.count()));
    let both = std::array::from_fn(|at| low[at] | high[at]);
    let keeps_place = |at: usize| {
        low[at].implies(before(both, at).is(before(low, at)))
            & high[at].implies(before(both, at).is(before(low, 4) + before(high, at)))
    };
    proof.shows("image channels keep their order", is_below & some(low) & some(high), all((0..4).map(keeps_place)));
    Ok(())
}
