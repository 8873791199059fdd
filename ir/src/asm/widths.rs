//! Whether the registers of an instruction's text have the widths, and lie in the files, that an encoding takes.
//!
//! A register that is written too narrow would hide the rest of what the instruction touches.

use super::operand::Written;
use crate::opcode::Form;
use crate::{Class, Field, Inst, Reg, Rules, Trait, Value};
use smallvec::SmallVec;

/// What the registers of an instruction show of its wave.
#[derive(Default)]
pub(super) struct Fit {
    /// The places of the operands that are lane masks.
    pub masks: SmallVec<[usize; 2]>,
    /// The size of wave that alone has an encoding with these widths.
    pub wave_size: Option<u32>,
}

/// The first encoding of a form that takes these operands. `parts` gives each one's place among the form's parts.
pub(super) fn fit(form: &Form, parts: &[usize], operands: &[Written]) -> Option<Fit> {
    form.registers.split(',').find_map(|encoding| {
        let taken: SmallVec<[&str; 8]> = encoding.split(' ').collect();
        let wave_size = taken.last().and_then(|word| word.strip_prefix('w')?.parse().ok());
        let mut fit = Fit { wave_size, ..Fit::default() };
        for (at, (&part, written)) in parts.iter().zip(operands).enumerate() {
            // Sources such as `null` and `src_scc` have whatever width is asked for.
            let Value::Reg(reg) = written.value else { continue };
            let Some(file) = file_letter(reg) else { continue };
            let words = reg.word_count() + written.rest.iter().map(|it| it.word_count()).sum::<u16>();
            match taken[part] {
                "-" => {}
                "m" if file == 's' && words <= 2 => fit.masks.push(at),
                "m" => return None,
                // An image's address may be a list, or a tuple that has been rounded up.
                _ if is_image_address(form, part) => (file == 'v').then_some(())?,
                word => {
                    let files = word.trim_start_matches(|letter: char| letter.is_ascii_digit());
                    let is_in_file = files.contains(file) || file == 'a' && is_lds_data(form, part);
                    (is_in_file && word[..word.len() - files.len()].parse() == Ok(words)).then_some(())?;
                }
            }
        }
        Some(fit)
    })
}

fn file_letter(reg: Reg) -> Option<char> {
    let files = [(Reg::VGPRS, 'v'), (Reg::AGPRS, 'a'), (Reg::SCALARS, 's')];
    files.into_iter().find_map(|(file, letter)| file.contains(reg).then_some(letter))
}

/// The tables leave out the twins of LDS instructions that have all their data in AGPRs.
fn is_lds_data(form: &Form, part: usize) -> bool {
    form.opcode.is(Trait::Ds) && form.field_of(form.parts[part]).is_some_and(|field| field != Field::Addr)
}

fn is_image_address(form: &Form, part: usize) -> bool {
    form.opcode.stem.starts_with("IMAGE") && form.field_of(form.parts[part]) == Some(Field::Vaddr)
}

/// The fewest words that any encoding of an image instruction has for its address.
pub(super) fn shortest_address(form: &Form) -> Option<u16> {
    let part = (0..form.parts.len()).find(|&part| is_image_address(form, part))?;
    let words = |encoding: &str| encoding.split(' ').nth(part)?.trim_end_matches('v').parse().ok();
    form.registers.split(',').filter_map(words).min()
}

/// The words of an image instruction's address, as its text names them.
pub(super) fn address_words(inst: &Inst) -> u16 {
    let is_address = |field| matches!(field, Field::Vaddr | Field::Vaddr1 | Field::Vaddr2 | Field::Vaddr3);
    inst.operands.iter().filter(|it| is_address(it.field)).filter_map(|it| it.reg()).map(Reg::word_count).sum()
}

/// Refuses an image instruction that names fewer registers than its modifiers make it use.
pub(super) fn check_image(inst: &Inst, shortest_address: u16, rules: &Rules) -> Result<(), String> {
    let value = |class: Class| rules.meaning(inst).value(class) as u16;
    let channels = value(Class::ImageChannels);
    let data = channels.div_ceil(if inst.says("d16") && value(Class::PacksD16) != 0 { 2 } else { 1 })
        + u16::from(inst.is(Trait::Loads) && inst.imm(Field::Tfe) == Some(1));
    if inst.reg(Field::Vdata).is_some_and(|it| it.word_count() < data) {
        return Err(format!("its modifiers need {data} registers for its data"));
    }
    let is_named = |name: &&str| inst.says(&format!("dim:{name}"));
    let dimension =
        ["1d", "2d", "3d", "cube", "1d_array", "2d_array", "2d_msaa", "2d_msaa_array"].into_iter().find(is_named);
    let coordinates = dimension.and_then(|name| rules.symbol(&format!("COORDINATES_{}", name.to_ascii_uppercase())));
    let further = coordinates.filter(|_| value(Class::TakesCoordinates) != 0).map_or(0, |count| count as u16 - 1);
    let address = shortest_address + if inst.says("a16") { further / 2 } else { further };
    match address_words(inst) < address {
        true => Err(format!("its modifiers need at least {address} registers for its address")),
        false => Ok(()),
    }
}
