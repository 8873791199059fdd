alive2:
  type: article
  title: "Alive2: Bounded Translation Validation for LLVM"
  author: ["Lopes, Nuno P.", "Lee, Juneyoung", "Hur, Chung-Kil", "Liu, Zhengyang", "Regehr, John"]
  date: 2021
  parent: { type: proceedings, title: PLDI }
slothy:
  type: article
  title: "Fast and Clean: Auditable high-performance assembly via constraint solving"
  author: [Abdulrahman, Becker, Kannwischer, Klein]
  date: 2024
  parent: { type: periodical, title: TCHES, issue: 1 }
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
  parent: { type: proceedings, title: CGO }
dartagnan:
  type: article
  title: "BMC for Weak Memory Models: Relation Analysis for Compact SMT Encodings"
  author: ["Gavrilenko, Natalia", "Ponce de León, Hernán", "Furbach, Florian", "Heljanko, Keijo", "Meyer, Roland"]
  date: 2019
  parent: { type: proceedings, title: CAV }
egg:
  type: article
  title: "egg: Fast and Extensible Equality Saturation"
  author: ["Willsey, Max", "Nandi, Chandrakana", "Wang, Yisu Remy", "Flatt, Oliver", "Tatlock, Zachary", "Panchekha, Pavel"]
  date: 2021
  parent: { type: proceedings, title: POPL }
waitcheck:
  type: misc
  title: "rj_waitcheck, in the documentation of rocjitsu"
  author: AMD
