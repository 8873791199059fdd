alive2:
  type: article
  title: "Alive2: Bounded Translation Validation for LLVM"
  author: ["Lopes, Nuno P.", "Lee, Juneyoung", "Hur, Chung-Kil", "Liu, Zhengyang", "Regehr, John"]
  date: 2021
  serial-number: { doi: 10.1145/3453483.3454030 }
  parent: { type: proceedings, title: PLDI }
slothy:
  type: article
  title: "Fast and Clean: Auditable high-performance assembly via constraint solving"
  author: ["Abdulrahman, Amin", "Becker, Hanno", "Kannwischer, Matthias J.", "Klein, Fabien"]
  date: 2024
  serial-number: { doi: 10.46586/tches.v2024.i1.87-132 }
  parent: { type: periodical, title: TCHES, volume: 2024, issue: 1 }
unison:
  type: article
  title: Combinatorial Register Allocation and Instruction Scheduling
  author: ["Castañeda Lozano, Roberto", "Carlsson, Mats", "Hjort Blindell, Gabriel", "Schulte, Christian"]
  date: 2019
  parent: { type: periodical, title: ACM Transactions on Programming Languages and Systems, volume: 41, issue: 3 }
cuasmrl:
  type: article
  title: "CuAsmRL: Optimizing GPU SASS Schedules via Deep Reinforcement Learning"
  author: ["He, Guoliang", "Yoneki, Eiko"]
  date: 2025
  serial-number: { doi: 10.1145/3696443.3708943 }
  parent: { type: proceedings, title: CGO }
dartagnan:
  type: article
  title: "BMC for Weak Memory Models: Relation Analysis for Compact SMT Encodings"
  author: ["Gavrilenko, Natalia", "Ponce de León, Hernán", "Furbach, Florian", "Heljanko, Keijo", "Meyer, Roland"]
  date: 2019
  serial-number: { doi: 10.1007/978-3-030-25540-4_19 }
  parent: { type: proceedings, title: CAV }
egg:
  type: article
  title: "egg: Fast and Extensible Equality Saturation"
  author: ["Willsey, Max", "Nandi, Chandrakana", "Wang, Yisu Remy", "Flatt, Oliver", "Tatlock, Zachary", "Panchekha, Pavel"]
  date: 2021
  serial-number: { doi: 10.1145/3434304 }
  parent: { type: periodical, title: Proceedings of the ACM on Programming Languages, volume: 5, issue: POPL }
waitcheck:
  type: article
  title: waitcheck hazard analyzer reference
  author: AMD
  date: 2026
  parent: { type: periodical, title: rocJITsu documentation }
