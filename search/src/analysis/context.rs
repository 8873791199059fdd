//! What all parts of the search share while they work on one function.

use crate::analysis::distances::Distances;
use crate::analysis::draft::File;
use crate::analysis::facts::{Classifier, Motion};
use crate::analysis::families::Families;
use crate::cost::model::Model;
use crate::cost::timer::Timer;
use crate::form::Form;
use crate::rewrite::Rewrite;
use crate::settings::Settings;
use rustc_hash::FxHashSet;
use waitless_ir::spec::Level;
use waitless_ir::{Class, Format, Function, Inst, Launch, Mark, Reg, RegisterCounts, Result, Rules};
use waitless_verify::check::counters::Counters;
use waitless_verify::check::sequences::Sequences;
use waitless_verify::{Found, Machine, Options, edit::repair, faults_elsewhere, with_flat_assumption};

pub(crate) struct Context<'a> {
    pub rules: &'a Rules,
    pub options: &'a Options,
    pub settings: &'a Settings,
    pub timer: Timer<'a>,
    pub classifier: Classifier<'a>,
    pub families: Families<'a>,
    /// Of each register file, the part that the function may use.
    pub files: Vec<Reg>,
    /// What the input declares and names.
    launch: Launch,
    named: RegisterCounts,
    format: Format,
    /// The origins of the FLAT accesses that must miss LDS for the input to be safe.
    assumed_global: FxHashSet<Option<u32>>,
    distances: Distances,
    /// How many warnings the input earns.
    warnings: usize,
}

impl<'a> Context<'a> {
    pub fn new(
        input: &Function,
        format: Format,
        rules: &'a Rules,
        options: &'a Options,
        model: &'a Model,
        settings: &'a Settings,
    ) -> Result<Context<'a>> {
        let assumed = with_flat_assumption(input, rules, options);
        let global = assumed.insts.iter().filter(|it| it.marked(Mark::AssumedGlobal));
        let [sgprs, vgprs, agprs] = [Reg::SGPRS, Reg::VGPRS, Reg::AGPRS].map(|file| input.named_registers(file));
        let named = RegisterCounts { vgprs, sgprs };
        let most = input.allowance(rules).filter(|_| settings.allows(Rewrite::AddRegisters)).unwrap_or(named);
        let files = [(Reg::SGPRS, sgprs.max(most.sgprs)), (Reg::VGPRS, vgprs.max(most.vgprs)), (Reg::AGPRS, agprs)];
        let mut context = Context {
            files: files.into_iter().filter_map(|(file, count)| file.slice(0, count)).collect(),
            launch: input.launch.clone(),
            named,
            rules,
            options,
            settings,
            timer: Timer::new(input, rules, model)?,
            classifier: Classifier::new(rules)?,
            families: Families::new(rules)?,
            format,
            assumed_global: global.map(|it| it.origin).collect(),
            distances: if options.complete_rules { Distances::default() } else { Distances::of(input, rules) },
            warnings: 0,
        };
        (_, context.warnings) = context.breaches(input);
        Ok(context)
    }

    pub fn is_mir(&self) -> bool {
        self.format == Format::Mir
    }

    /// How many registers of a file the input names.
    pub fn named(&self, file: File) -> i32 {
        [self.named.sgprs, self.named.vgprs].get(file as usize).map_or(i32::MAX, |&count| count as i32)
    }

    /// By multiples of how many words the register of an operand can move, and within which aligned block of registers.
    pub fn freedom(&self, inst: &Inst, reg: Reg) -> (u16, u16) {
        let value = |class: Class| self.rules.meaning(inst).value(class) as u16;
        let aligned = |class: Class| reg.word_count().next_power_of_two().min(value(class));
        if !Reg::VECTORS.contains(reg) {
            return (aligned(Class::ScalarTupleAlignment), u16::MAX);
        }
        // Each half of a dual instruction needs banks of its own.
        let lone = || self.classifier.value(Motion::VectorStep, inst) as u16;
        let step = if inst.dual.is_some() { value(Class::DualSourceBanks) } else { lone() };
        (step.max(aligned(Class::VectorTupleAlignment)), value(Class::NameableVgprs))
    }

    /// A function as the checker reads it, where that rests on the assumption about FLAT accesses.
    pub fn assumed(&self, function: &Function) -> Option<Function> {
        let mut assumed = (!self.assumed_global.is_empty()).then(|| function.clone())?;
        let global = assumed.insts.iter_mut().filter(|inst| self.assumed_global.contains(&inst.origin));
        global.for_each(|inst| inst.mark(Mark::AssumedGlobal));
        Some(assumed)
    }

    /// How many violations and warnings a function has. LDS is left to the proof, as the search keeps its orders.
    fn breaches(&self, function: &Function) -> (usize, usize) {
        let assumed = self.assumed(function);
        let (machine, mut found) = (Machine::new(assumed.as_ref().unwrap_or(function), self.rules), Found::default());
        let (counters, sequences) = (Counters::new(&machine, self.options), Sequences::new(&machine, self.options));
        counters.solve(&machine, &mut found);
        sequences.solve(&machine, &mut found);
        let errors = found.hazards.iter().filter(|hazard| hazard.is_error(self.rules)).count();
        let elsewhere = faults_elsewhere(machine.function, self.rules, self.options);
        let errors = errors + elsewhere.iter().filter(|fault| fault.level == Level::Error).count();
        (errors, found.hazards.len() + elsewhere.len() - errors)
    }

    /// A function with its cost.
    pub fn timed(&self, function: Function) -> Form {
        Form { cost: self.timer.cost(&function), function, uses: Vec::new() }
    }

    /// A candidate with what it lacks across its blocks, and its cost.
    pub fn finished(&self, mut candidate: Function) -> Option<Form> {
        let beyond =
            |file: Reg, known: u32| Some(candidate.named_registers(file)).filter(|&it| it > known).unwrap_or(0);
        let (vgprs, sgprs) = (beyond(Reg::VGPRS, self.named.vgprs), beyond(Reg::SGPRS, self.named.sgprs));
        candidate.launch = self.launch.raised(RegisterCounts { vgprs, sgprs });
        Some(self.timed(self.distances.restored(self.mend(candidate)?, &self.classifier)))
    }

    /// Adds what a change in one block has made necessary in another. None if that fails, or a warning is new.
    fn mend(&self, mut function: Function) -> Option<Function> {
        let (mut errors, mut warnings) = self.breaches(&function);
        if errors > 0 {
            // Repair weakens the waits that have no origin, and ours keep orders that it knows nothing of.
            let number = |(at, inst): (u32, &mut Inst)| inst.origin.replace(at);
            let origins: Vec<Option<u32>> = (0..).zip(&mut function.insts).map(number).collect();
            function = repair::repair(&function, self.rules, self.format, self.options);
            for inst in &mut function.insts {
                inst.origin = inst.origin.and_then(|at| origins[at as usize]);
                inst.unmark(Mark::AssumedGlobal);
            }
            (errors, warnings) = self.breaches(&function);
        }
        (errors == 0 && warnings <= self.warnings).then_some(function)
    }
}
