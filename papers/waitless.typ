// Every figure, table and measured number below is read from results/, which scripts/experiments writes.
#let result(name) = json("results/" + name + ".json")
#let (tests, mutation, repairs, speed, scaling) = ("llvm-tests", "mutation", "repairs", "speed", "scaling").map(result)
#let (optimality, ablation, history, pairs, miscompiles) = ("optimality", "ablation", "history", "pairs", "miscompiles").map(result)
#let round(value, digits: 1) = str(calc.round(value, digits: digits))
#let share(part, whole) = round(100 * part / whole) + "%"
#let gain(ratio) = round(100 * (1 - ratio)) + "%"
#let mutants(kind, key) = mutation.rows.filter(row => row.kind == kind).map(row => {
  if type(row.at(key)) == array { row.at(key).len() } else { row.at(key) }
}).sum()
#let seconds(command) = speed.rows.find(row => row.command == command).cpu_seconds
#let tally(verdicts, verdict) = verdicts.values().map(it => it.at(verdict, default: 0)).sum()
#let plot(name, caption) = figure(image("results/" + name + ".svg", width: 88%), caption: caption)
#let ruled(columns, ..cells) = table(columns: columns, align: left, stroke: (_, y) => (bottom: if y == 0 { 0.6pt }), ..cells)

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
  #share(tests.outputs_safe, tests.outputs) of what LLVM 22 makes of its own tests, and shows that release to have
  #history.rows.filter(row => row.release == 22 and row.is_faulty == true).len() faults that each fit into a few lines.
  The search saves #gain(optimality.ratios.default.at(0)) of modelled cycles on #optimality.rows.len() kernels, in
  geometric mean. Nothing was run on a GPU.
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
data. Second, safety under that model can be proved for every path and trip count at about the cost of disassembling the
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

#figure(caption: [A rule of the specification.])[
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

The latency model is data, apart from the safety specification, and was fixed before the search was written. One wave
issues in order; memory latencies are published measurements, and issue costs come from LLVM's scheduling model. A
wrong figure can cost speed, but cannot change a verdict.

The search only proposes. Its result is printed and read back, and that text is checked and validated against the
input. Only the verifier can construct the value that allows a file to be written.

= Evaluation

The corpus has #optimality.rows.len() kernels from HIP, OpenCL, Triton and graphics shaders, from gfx803 to gfx1250,
compiled by llc 22. Times are processor times on a machine with two cores.

== Does the checker agree with LLVM?

We run LLVM's own tests of its wait and hazard passes through llc 22. Of #tests.outputs outputs, #tests.outputs_safe
(#share(tests.outputs_safe, tests.outputs)) are safe under the rules of that pass. Where a hazard pass changed a
function, its input is a violation in #tests.changed_inputs_violating of #tests.changed_inputs cases
(#share(tests.changed_inputs_violating, tests.changed_inputs)). Most of the others wait after a lane mask is
overwritten though nothing reads it again.

== Does it catch faults?

We weaken safe kernels by deleting one wait, or raising one count by one (@mutation). Of #mutants("wait", "mutants")
such mutants, #mutants("wait", "violations") are violations with a replayed witness, and #mutants("wait", "unknown") are
unknown. The rest are called safe, and of those the simulator fails #mutants("wait", "missed") on random paths with the
slowest completions. A second kind of mutant lacks one wait or cache operation beside an atomic access or before a
barrier.

#plot("mutation")[
  Verdicts on mutants. A harmless one is safe by a second opinion too. A "fence" mutant lacks only what a fence asked
  for that the code no longer shows, which is the validator's to find.
] <mutation>

The validator proves #tally(pairs.verdicts, "safe") of the corpus's pairs from before and after a pass, refutes
#tally(pairs.verdicts, "violation") and leaves #tally(pairs.verdicts, "unknown") undecided (@pairs). Of
#miscompiles.mutants outputs whose meaning we changed, it refutes #tally(miscompiles.verdicts, "violation").

#figure(caption: [The validator on each pass of llc 22.], ruled(4, [Pass], [Safe], [Violation], [Unknown],
  ..pairs.verdicts.pairs().map(((pass, it)) => (raw(pass), ..("safe", "violation", "unknown").map(key => str(it.at(key, default: 0))))).flatten(),
)) <pairs>

Repair can stand in for LLVM's passes. Given the IR from before wait insertion, its result takes
#round(repairs.ratios.at(0).at(1), digits: 3) times the modelled cycles of LLVM's own, in geometric mean, and from before
the memory legalizer #round(repairs.ratios.at(1).at(1), digits: 3) times.

== How far from optimal is LLVM?

@optimality shows each kernel's cycles after the search, and a bound that holds for any order within blocks. The search
saves #gain(optimality.ratios.default.at(0)) in geometric mean, and at least a tenth on #optimality.ratios.default.at(1)
kernels. The result lies #round(100 * (optimality.over_bound - 1))% above the bound. @sensitivity scores the same outputs
under other models, and @ablation switches rewrites off.

#plot("optimality")[Modelled cycles after the search, and the lower bound, over those of LLVM's code.] <optimality>

#figure(caption: [The gain under other assumptions.], ruled(4, [Setting], [Gain], [Kernels that gain 10%], [Kernels that lose],
  ..optimality.ratios.pairs().map(((name, it)) => (name, gain(it.at(0)), str(it.at(1)), str(it.at(2)))).flatten(),
)) <sensitivity>

#plot("ablation")[The gain with some rewrites alone, and with one left out, on #ablation.rows.len() kernels.] <ablation>

== What does it cost?

On the code objects of Debian's rocrand, `check` takes #round(seconds("check") / seconds("llvm-objdump -d"), digits: 2)
times as long as `llvm-objdump -d`, which it runs itself, and without z3's certificate
#round(seconds("check --no-certify") / seconds("llvm-objdump -d"), digits: 2) times. @scaling shows one generated function of
growing size.

#plot("scaling")[Time against the size of one function. Both axes are logarithmic.] <scaling>

= Findings

@history lists small reproducers, and what each installed release of LLVM makes of them. Several were known, and have
been mended after release 22. They fall into three groups. In the first, an instruction has the wrong class: LLVM marks
copies into LDS as vector arithmetic, and so counts them on the wrong counter, or as filler after a matrix instruction.
In the second, a search is cut short, by a fixed window or by visiting a block once. In the third, a wait that the memory
model asked for is dropped later, by a pass that does not count the event that it was for.

#let releases = history.rows.map(row => row.release).dedup()
#figure(caption: [Faults by release of llc. A dash is a release that lacks the processor or cannot read the input.],
  ruled(2 + releases.len(), [Reproducer], [Rule that finds it], ..releases.map(str),
    ..history.rows.chunks(releases.len()).map(rows => (rows.first().fault, raw(rows.first().found_by),
      ..rows.map(row => if row.is_faulty == none [--] else if row.is_faulty [*yes*] else [no]))).flatten(),
)) <history>

= Related work

Alive2 @alive2 validates LLVM's middle end, up to a bound on loops. Our validator follows its example for four passes
of one back end, where the difficulty is not undefined behaviour but operations in flight. Dartagnan @dartagnan checks
programs against memory models that are given as input. Our litmus tests ask a narrower question, whether a fence
sequence does its job on a cache hierarchy, and make no attempt at whole concurrent programs.

Unison @unison solves register allocation and scheduling together as a constraint problem, and SLOTHY @slothy does so for
hand-written cryptographic assembly, with a check of each result. Both can prove optimality under a model, as our
search does for small regions. We do not allocate registers, but must choose waits, whose counts depend on the order.
CuAsmRL @cuasmrl reorders NVIDIA's machine code by reinforcement learning, with rewards from real runs, which we lack.

AMD's `rj_waitcheck` @waitcheck checks the wait counters of code objects. Ours also covers wait states, ordering and
LDS addresses, reads assembly and machine IR, and repairs what it finds.

= Threats to validity

*Nothing ran on a GPU.* A verdict is relative to the specification, and a hazard that no manual, compiler or report
knows is not in it. No finding was confirmed on hardware. All cycles are modelled, for one wave at a time, with
assumed trip counts and one latency for each kind of memory. A real kernel with many waves hides much of the latency
that the search removes.

*The specification leans on LLVM.* Where LLVM is the only source of a rule, agreement with LLVM shows that we
transcribed it, and not that it is right. A finding means that LLVM breaks its own rule, a manual's, or a later fix's.

*The trusted base is not small.* It holds the readers, the opcode tables, the specification, the encodings and z3. The
simulator shares the specification and the readers with the checker, so their agreement says nothing about either.

*The corpus is ours.* Its kernels were written for this project, and the search was developed on them. The labels of
the test cases are model-labelled.

= Conclusion

The hazards of AMD's GPUs are many, but regular enough to be data. With them in one specification, a proof of safety
costs little more than a disassembly, the compiler's faults become short reproducers, and a search can try what it likes.

#bibliography("references.yml", style: "association-for-computing-machinery", title: "References")
