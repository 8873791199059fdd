#import "results.typ": *

#set document(title: "Waitless")
#set page(paper: "a4", margin: 2.7cm, numbering: "1")
#set text(size: 11pt)
#set par(justify: true)
#set heading(numbering: "1.1")
#show heading: set block(above: 1.5em, below: 0.9em)
#show figure: set block(above: 1.4em, below: 1.4em)
#show table: set text(size: 9.5pt)
#show table: set par(justify: false)

#align(center)[
  #text(size: 17pt, weight: "bold")[Waitless: proving and optimising \ the waits of AMD GPU code]

  The waitless developers
]

#pad(x: 1.2cm, top: 0.6em)[
  *Abstract.* AMD's GPUs leave many hazards to software. A missing wait corrupts a result now and then, and a needless
  one costs speed. We describe one declarative specification of those hazards, from gfx6 to gfx1250, and three tools
  that read it: a checker whose invariants z3 certifies and whose witnesses a simulator replays, a translation
  validator for LLVM's passes, and a search over waits and instruction orders in an e-graph. The checker accepts
  #share(tests.outputs_safe, tests.outputs) of what LLVM 22 makes of LLVM's tests of those hazards. Together the tools show
  #history.rows.filter(row => row.release == 22 and row.is_faulty == true).len() faults in that release, each with a reproducer of a few lines.
  The search saves #gain(optimality.ratios.default.at(0)) of modelled cycles on #optimality.rows.len() kernels, in
  geometric mean, where plain accesses are stated not to synchronise, and #gain(optimality.ratios.no-assumption.at(0))
  with nothing stated. Nothing was run on a GPU.
]

= Introduction

A processor usually stalls an instruction whose operand is not ready. An AMD GPU often does not. A load increments a
counter and returns at once; before the loaded register is used, the program must wait until that counter has fallen
far enough. Other hazards have no counter, and need some number of independent instructions, or of `s_nop`s, between a
producer and its consumer. Fences are built from the same waits, with cache write-backs and invalidates between them.

#figure(caption: [A wait that is one too weak. Loads complete in order, so a count of 1 covers only the first.])[
```
global_load_dword v1, v[4:5], off
global_load_dword v2, v[6:7], off
s_waitcnt vmcnt(1)
v_add_u32 v3, v1, v2
```
] <weak>

The fault in @weak shows only when the second load is slow, which depends on the caches and on other waves. Tests on
hardware therefore find such faults late and by chance. The opposite mistake is silent too: a count of 0 where 8 would
do drains a software pipeline on every trip. LLVM places waits, nops and fences in three passes, and merges accesses in
a fourth. Their rules differ by generation, and people who write assembly must apply them by hand.

We make three claims. First, the hazards of all generations fit one small machine model and a specification that is
data. Second, safety under that model can be proved for every path and trip count at a small multiple of the cost of disassembling the
code. Third, once a checker is there, the search for better code need not be trusted, and can be bold.

= The machine model

An instruction first waits, then uses its registers and memory, and then raises its _events_. One counter counts each
event until it completes. Events of one _queue_ complete in the order of issue, and all others in any order. A wait for
$n$ stalls until its counter is at most $n$, and issue stalls while a counter is full. An event may hold _results_,
which it has yet to write, and _sources_, which it has yet to read.

Several things that look like special cases are settings of this model. Scalar loads have no queue, so only a count of
0 completes one. LDS operations share a counter with them but have a queue of their own, so a younger LDS operation
still counts for an older one. A generic FLAT access raises two events, and on some generations upsets the order of
both counters while it is pending. On gfx1250 an access holds its address registers until translation ends, which is a
second event that is also over once the first is.

== Three kinds of rule

A _register rule_ forbids touching what a pending event holds. A _duty_ says that some events must be over before some
instruction: earlier accesses before a release, or everything before a return. A _sequence_ forbids a producer followed
by a consumer, perhaps through further steps, unless enough distance or some particular instruction lies between them.

#figure(caption: [A rule of the specification, without its description and source.])[
```toml
[[rule]]
name = "valu-sgpr-then-vmem"
on = "gfx8..gfx950"
producer = { is = "valu", regs = "writes scalar", needs = "5" }
consumer = { is = "vmem", regs = "reads" }
```
] <rule>

Each rule, such as that of @rule, names its targets and its source. Classes such as `valu` are expressions over opcode
properties, which come from a table that is generated from LLVM. Checking, repair, search and test generation all read
the same files, and a user can add a rule without a rebuild.

Sources disagree. Some rules are only in a manual, some only in LLVM, and some only in Mesa's compiler. A rule that
LLVM's own code or a merged fix backs gives a violation. The others give a warning, which leaves the verdict alone, but
which no transformation may newly earn. So a disputed wait is never dropped, and a disputed omission is no false alarm.

== Verdicts

A function is _safe_ if it is proved for every path, trip count and order of completion. It has a _violation_ if there
is a witness. Everything else, such as an unknown opcode or an indirect jump, is _unknown_. What the code does not say
is listed as an assumption: that a function which never returns is an entry point, or that callees keep the calling
convention.

= The encodings

== Dataflow proposes, z3 checks

One formula over completion times does not scale to real kernels, and cannot speak of loops. We use an invariant
instead: _if this operation is pending, then at least $k$ younger operations of its queue are_. We call $k$ its age.
Issue raises the age, a join takes the least, and a wait for $n <= k$ completes the operation, as otherwise the counter
would hold $k + 1$. A forward dataflow analysis finds these invariants.

The analysis is not trusted. A second pass follows each operation through each block, and asks z3 to prove that it is
over before anything conflicts with it, and that it fits the invariant of each successor. The encoding states the
machine and not the analysis. Let $p$ say that the operation is pending, and let $o$, $y$ and $x$ count the older and
the younger operations in its queue, and those of other queues. Between two moments, with $i$ operations issued into
the queue and $c$ younger ones completed,

$ p' => p, quad o' <= o, quad y' = y + i - c, quad c > 0 => not p', quad [p'] + o' + y' + x' <= "capacity". $

A wait adds $[p'] + o' + y' + x' <= n$. Such a claim names no register and no instruction, so the same few recur in all
code, and each is proved once. Only `unsat` counts as a proof, and only after the premises have been shown satisfiable.

For sequences, the invariant is the set of partial matches, each with the most distance that may still be missing. A
join keeps the larger, so the shortest path decides. LLVM searches backwards from the consumer and visits each block
once, which is why it can miss the shorter arm of a diamond.

== Witnesses

A hazard that the analysis finds is not yet a violation. A breadth-first search finds a path from the producer to the
consumer, and a separate simulator runs it with a list of concrete operations in flight, letting the producer complete
as late as the machine allows. If the simulator does not see the fault, the verdict is unknown. On small random programs
with branches and loops, the checker is tested to agree exactly with simulation of every order of completion.

== LDS addresses and paths that cannot run

A copy from memory into LDS runs beside the wave's own LDS instructions, and a write must be complete at the barrier
that hands it to another wave. Both matter only if the bytes overlap. Most code has nothing in flight at those places,
which one pass shows. Otherwise the function is unfolded, so that a rotating buffer index is known in each copy of a
block, and addresses become terms over the inputs and the numbers of the wave and the lane. Ranges or enumeration
separate most pairs, and z3 decides the rest. An overlap that rests on an approximation is unknown.

The same terms rule out paths. Hand-written kernels often test one scalar condition twice. Where z3 shows that the
branches of a witness contradict each other, the function is unfolded so that each block remembers them, and the
analyses run again.

== Memory ordering

On machine IR, each atomic access and fence says its ordering and scope, and duties and sequences demand the waits,
cache operations and scope bits that go with it. To test those rules, a separate part of the specification describes
each cache hierarchy. Litmus tests are lowered by the ordering rules and run on the caches as an SMT problem, for every
placement of their waves. These proofs are bounded: they cover the tests and no other program.

== Validation

To prove that a pass's output refines its input, both run symbolically through paired regions of straight-line code.
Arithmetic stays uninterpreted, but addresses, offsets and sub-registers are exact. What an observer could see becomes
an _effect_. Each effect of the output needs a partner in the input with the same addresses, data, lanes and cache
policy, and no two effects that may alias, or of which one orders memory, may change places.

Fences are gone after LLVM's memory legalizer, and assembly never had them, so a wait that no register needs may be
one. We therefore also prove that wherever the input, on some path, completes one memory operation before it starts
another, the output does too. The user can relax this by stating that accesses without scope bits do not synchronise.

== Theorems for all programs

The checker proves one program at a time. A further set of theorems holds for all of them, by induction in z3. The
checker's own transfer and join functions are tabulated, and shown sound for a queue of tickets. Each rewrite of the
search is proved with symbolic counts and offsets. Small executable models of LLVM's algorithms, such as its score
brackets and its backward search for wait states, are proved safe. These are models, and none of LLVM's code is proved.
Each has a switch for a fault that LLVM once had or still has. With the switch on the induction fails, and z3's
counterexample becomes a program that the checker or the validator rejects.

= The e-graph and extraction

An e-graph over instruction lists, with a rule that swaps neighbours, grows too fast. Worse, unions are symmetric and
strengthening a wait is not, so a rule that hoists a wait lets an extractor sink it again, past its consumer. We use
egg @egg differently. A class stands for _every safe way to finish a region from one scheduling state_, where a state
says what has been issued and what is known to be complete. A rewrite unfolds a class by one step, such as issuing an
instruction, waiting for an event or padding a hazard. Orders that reach the same state share all that follows. A wait
is a token, "this event has completed", and becomes a count only afterwards.

Stalls overlap, so the cost of a term is no sum over its parts, and bottom-up extraction fails. Our extractor walks
forwards. Each class keeps the timelines with which it can be reached, less those that another beats in every respect
and those whose lower bound is no better than a known schedule. That is exact until too many are left, and each region
reports whether it was. The bound is the larger of the longest path of latencies and the time to issue what must follow.

Some changes alter what regions owe each other: leaving an event pending at the end of a block, waiting before a loop,
giving a value another register, or moving an instruction to another block. Each of these adds a whole _form_ of the
function to the class of its input, and the fastest form is extracted. That choice shares no structure and is not claimed
to be optimal. Merges have an e-graph of their own, in which leaving two accesses apart competes with every pairing.

The latency model is data, apart from the safety specification, and its figures were fixed before the search was written. One wave
issues in order; memory latencies are published measurements, and issue costs come from LLVM's scheduling model. A
wrong figure can cost speed, but cannot change a verdict.

The search only proposes. Its result is printed and read back, and that text is checked and validated against the
input. Only the verifier can construct the value that allows a file to be written.

= Evaluation

The corpus has #optimality.rows.len() kernels from HIP, OpenCL, Triton and graphics shaders, from gfx803 to gfx1250,
compiled by llc 22. Times are processor times on a machine with two cores.

== Does the checker agree with LLVM?

We run LLVM 21's tests of its wait and hazard passes through llc 22. Of #count(tests.outputs) outputs, #count(tests.outputs_safe)
(#share(tests.outputs_safe, tests.outputs)) are safe under the rules of that pass. Where a hazard pass changed a
function, its input is a violation in #count(tests.changed_inputs_violating) of #count(tests.changed_inputs) cases
(#share(tests.changed_inputs_violating, tests.changed_inputs)). Most of the others wait after a lane mask is
overwritten though nothing reads it again.

== What does it say of real code?

@surveyed gives the verdicts on the corpus, on the assembly that Triton's own compiler makes, on the code objects of a
compiled library, and on a library of hand-written kernels. We traced each violation in compiled code to a fault of
LLVM, or to sources that disagree (@findings). Hand-written code is another matter: nearly every kernel breaks some rule.

#ruled([Verdicts on functions, without z3's certificate. The corpus counts twice, as assembly and as machine IR.],
  ([Code], [Safe], [Violation], [Unknown]),
  (("kernels", [The corpus, from llc 22]), ("triton", [Triton 3.6 and 3.9]), ("rocrand", [rocRAND 5.3.3]), ("aiter", [AITER 0.1.7]))
    .map(((code, name)) => (name, verdicts(survey(code).verdicts))),
) <surveyed>

== Does it catch faults?

We change safe kernels one instruction at a time (@mutation). A _weaker_ mutant lacks one wait, or has one count
raised by one. Of #count(total(mutation.totals.weaker)), #count(mutants("weaker", "caught")) are violations with a
replayed witness, and the verdict on #mutants("weaker", "unknown") is unknown. In #mutants("weaker", "ruled_out"), every hazard lies on
a path that z3 rules out, for which we have no second opinion. The rest are called safe outright, and the simulator, run on random paths with the slowest
completions, fails #mutants("weaker", "missed") of them.

An _ordering_ mutant lacks one wait or cache operation beside an atomic access or before a barrier. The ordering rules
alone catch #mutants("ordering", "caught") of #total(mutation.totals.ordering). In
#mutants("ordering", "harmless", "not_for_order"), a separate proof shows that no order needs the instruction. In
#mutants("ordering", "fence_only"), the wait stands before a barrier, the checker finds no write to LDS that needs it, and the validator objects to
its loss. We take these for fences that the code no longer shows, but a miss of the checker would look the same.
That leaves #mutants("ordering", "unknown") unknown and #mutants("ordering", "missed") missed. A _stronger_ mutant has a count lowered or a wait doubled, so any
complaint is a false alarm: there are #mutants("stronger", "false_alarm") in #total(mutation.totals.stronger).

#plot("mutation")[What becomes of mutants.] <mutation>

== Are LLVM's passes correct?

With llc 22, the validator proves #tally(pairs.verdicts, "safe") of the corpus's pairs from before and after a pass,
refutes #tally(pairs.verdicts, "violation") and leaves #tally(pairs.verdicts, "unknown") undecided. Of
#count(miscompiles.mutants) outputs whose meaning we changed, by a wrong offset, swapped halves, a load moved over a
store, a lost cache bit, a clobbered condition code or a dropped fence, it refutes
#count(tally(miscompiles.verdicts, "violation")). @audits runs four releases on all the kernels that each can compile.

#let stages = ("si-load-store-opt", "si-memory-legalizer", "si-insert-waitcnts", "post-RA-hazard-rec", "final code")
#ruled([Audits of the corpus. Each cell counts violations; undecided kernels would follow a plus sign.],
  ([llc], [Kernels], [Merging], [Fences], [Waits], [Wait states], [Final code]),
  audits.releases.map(it => (str(it.release), str(it.compiled), stages.map(stage => {
    let (_, violation, unknown) = verdicts(it.passes.verdicts.at(stage))
    if unknown == "0" { violation } else { violation + " + " + unknown }
  }))),
) <audits>

The theorems about LLVM's algorithms are about models, so we compare each model with its pass on random programs
(@agreement). Where llc 22 is known to have a fault, the model runs with that fault switched on.

#ruled([How often a model and llc 22 take exactly the same precautions.], ([Model], [Programs], [Agree]),
  models.rows.map(row => row.model).dedup().map(model => {
    let own = models.rows.filter(row => row.model == model)
    let rows = own.filter(row => row.with_live_faults == own.any(row => row.with_live_faults))
    let sum(key) = rows.map(row => row.at(key)).sum()
    (raw(model), count(sum("programs")), share(sum("same"), sum("programs")))
  }),
) <agreement>

Repair can stand in for two of the passes. Given the machine IR from before wait insertion, its result takes
#round(repairs.ratios.at(0).at(1), digits: 3) times the modelled cycles of LLVM's own, in geometric mean, and from before
the memory legalizer #round(repairs.ratios.at(1).at(1), digits: 3) times.
Both means leave out #repairs.rows.filter(row => row.failure != none).map(row => row.kernel).dedup().len() kernel that a later pass of llc breaks.

== How far from optimal is LLVM?

#let ratios = optimality.rows.map(row => row.ratios.default).sorted()
@optimality shows each kernel's cycles after the search, and a bound that holds for any order within blocks. Where LLVM's
code is unsafe, its repair stands in for it. Where the
source has no atomic or volatile load or store, we state that plain accesses do not synchronise. The search then saves
#gain(optimality.ratios.default.at(0)) in geometric mean, and at least a tenth on #optimality.ratios.default.at(1)
kernels. The gain is uneven: the median kernel saves #gain((-1, 0).map(side => ratios.at(calc.quo(ratios.len() + side, 2))).sum() / 2), and the best
#gain(ratios.first()). The results lie #round(100 * (optimality.over_bound - 1))% above the bound, which is loose, as it
counts no latency that crosses a block. Of #count(total(optimality.claims)) blocks of 10 to 100 instructions,
#share(optimality.claims.at("optimal in any order"), total(optimality.claims)) are proved optimal in any order. They hold
#share(optimality.cycle_shares.at(1), 1) of a kernel's cycles on average. On #optimality.cross_checks.at(0) small blocks z3
computes the exact optimum too, and agrees on #optimality.cross_checks.at(1). @sensitivity scores the same outputs under
other models.

#let ablated(name) = gain(ablation.ratios.at(name).at(0))
@ablation switches rewrites off, on #ablation.rows.len() kernels and at the lowest effort, where all rewrites together save
#ablated("all"). Better waits alone save #ablated("only waits"): LLVM's counts are nearly always the weakest that its order allows.
The gain lies in motion, and without new names for registers it falls to #ablated("without rename-register"). A greedy list
scheduler in place of the e-graph reaches #ablated("greedy"), so most of what the e-graph adds is the bound. Merges gain nothing
after llc has made its own.

#plot("optimality")[Modelled cycles after the search, and the lower bound, over those of LLVM's code.] <optimality>

#let settings = (
  default: [Plain accesses stated where that is true], no-assumption: [Nothing stated],
  half-latency: [The first outputs, with memory latencies halved], double-latency: [The same, doubled],
  four-waves: [The same, with four waves on each SIMD],
)
#ruled([The gain under other assumptions, and how many kernels gain a tenth or lose.], ([Setting], [Gain], [Gain 10%], [Lose]),
  settings.pairs().map(((key, name)) => (name, gain(optimality.ratios.at(key).at(0)), optimality.ratios.at(key).slice(1).map(str))),
) <sensitivity>

#plot("ablation")[The gain with some rewrites alone, with one left out, and under other models.] <ablation>

== What does it cost?

On the code objects of Debian's rocrand, `check` takes #round(seconds("check") / seconds("llvm-objdump -d"), digits: 2)
times as long as `llvm-objdump -d`, and without z3's certificate
#round(seconds("check --no-certify") / seconds("llvm-objdump -d"), digits: 2) times. That includes decoding, for which
LLVM's disassembler sees each distinct encoding once. @scaling shows one generated function of growing size, which llc
compiles without its schedulers, so that the search has something to gain. At
#count(largest("check, large").instructions) instructions, `check` takes #round(largest("check, large").cpu_seconds) s and
#calc.round(largest("check, large").megabytes) MB.

#plot("scaling")[Time against the size of one function. Both axes are logarithmic.] <scaling>

= Findings <findings>

The specification also generates tests. For each rule and target it gives the hazard, its nearest safe twin, and the
same across branches, loops, calls and bundles, with expectations that never come from the compiler. Of
#count(suite.safety.functions) such safety tests for #suite.rules rules, llc 22 fails #count(suite.safety.failing_functions).
A random hunt, steered towards rules and shapes of control flow that it has not yet covered, audited
#count(total(hunt.programs)) programs in #calc.round(hunt.seconds / 60) minutes, and reduced what failed to #hunt.groups.len()
groups. Some groups are the input's fault, and far fewer causes lie behind both numbers. @history has a
reproducer for each fault of LLVM's, and for some that older releases had.

Most fall into four kinds. In the first, an instruction has the wrong class: LLVM marks copies into LDS as vector
arithmetic, and so counts them on the wrong counter, or as filler after a matrix instruction. In the second, a search is
cut short, by a fixed window or by visiting a block once. In the third, a wait that the memory model asked for is
dropped later, by a pass that does not count the event that it was for. In the fourth, a merge misjudges which bytes are
meant: three 16-bit typed stores become one that writes four components. Several were known, and have been mended after
release 22. For others we found no report.

#figure(image("results/history.svg", width: 92%), caption: [Which release of llc has which fault, and what finds it.], placement: auto) <history>

The hand-written kernels of AITER break two sorts of rule. Most findings are about wait states that LLVM enforces and
that the hardware may not need. But #survey("aiter").broken.read-before-wait kernels read a register that a load may not
have written yet, and #survey("aiter").broken.lds-write-at-barrier reach a barrier with a write to LDS in flight whose
bytes another wave then uses. In most that we read against their disassembly, a count is one too high or a wait is
missing; in one family the path is likely infeasible, though z3 does not rule it out. Whether these races are ever lost on hardware, we cannot say.

= Related work

Alive2 @alive2 validates LLVM's middle end, up to a bound on loops. Our validator follows its example for four passes
of one back end, where the difficulty is not undefined behaviour but operations in flight. Dartagnan @dartagnan checks
programs against memory models that are given as input. Our litmus tests ask a narrower question, whether a fence
sequence does its job on a cache hierarchy, and make no attempt at whole concurrent programs.

Unison @unison solves register allocation and scheduling together as a constraint problem, and SLOTHY @slothy does so for
hand-written cryptographic assembly, with a check of each result. Both can prove optimality under a model, as our
search does for small regions. We do not allocate registers, but must choose waits, whose counts depend on the order.
CuAsmRL @cuasmrl reorders NVIDIA's machine code by reinforcement learning, with rewards from real runs, which we lack.

AMD's `rj_waitcheck` @waitcheck is closest to our checker. It runs a forward dataflow analysis over final code objects
from gfx942 on, and reports missing or weak counter waits. By its documentation it leaves instruction spacing aside and
does not rewrite code. We add wait states, ordering, a certificate, assembly and machine IR as inputs, and repair.

= Threats to validity

*Nothing ran on a GPU.* A verdict is relative to the specification, and a hazard that no manual, compiler or report
knows is not in it. No finding was confirmed on hardware. All cycles are modelled, for one wave at a time, with
assumed trip counts and one latency for each kind of memory. A real kernel with many waves hides much of the latency
that the search removes.

*The specification leans on LLVM.* Where LLVM is the only source of a rule, agreement with LLVM shows that we
transcribed it, and not that it is right. A finding means that LLVM breaks its own rule, a manual's, or a later fix's.

*The trusted base is not small.* It holds the readers, the opcode tables, the specification, the encodings and z3. The
simulator shares the specification and the readers with the checker, so their agreement says nothing about either.

*The tools have had faults of their own.* Each time that a language model has reviewed the readers, the proofs about LDS addresses or the validator,
it has found faulty programs that they called safe, most of them written for the purpose. Nearly all of those are
mended and are tests now, and the manual states the rest as limits. The trusted base is large enough to hide more.

*The corpus is ours.* Its kernels were written for this project, and the search was developed on them. The test cases, and
the sorting of findings by cause, are model-labelled.

= Conclusion

The hazards of AMD's GPUs are many, but regular enough to be data. With them in one specification, a proof of safety
costs a small multiple of a disassembly, the compiler's faults become short reproducers, and a search can try what it likes.

#show bibliography: set text(size: 9.5pt)
#bibliography("references.yml", style: "association-for-computing-machinery", title: "References")
