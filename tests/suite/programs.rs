//! Small random programs with branches and loops, on few registers so that they often collide.

use quickcheck::{Arbitrary, Gen, QuickCheck, Testable};

/// For each target, the instructions to draw from. `#` is a VGPR's number, `$` an SGPR's and `%` a small count.
const POOLS: [(&str, &str); 6] = [
    (
        "gfx600",
        "buffer_load_dword v#, off, s[8:11], 0; buffer_store_dword v#, off, s[8:11], 0; s_load_dword s$, s[8:9], s$; \
        ds_read_b32 v#, v9; v_mov_b32 v#, v#; v_readfirstlane_b32 s$, v#; exp mrt0 v#, off, off, off; exp pos0 v#, off, off, off; \
        s_waitcnt vmcnt(%); s_waitcnt expcnt(%); s_waitcnt lgkmcnt(%); s_waitcnt 0; s_nop %",
    ),
    (
        "gfx900",
        "global_load_dword v#, v[8:9], off; global_store_dword v[8:9], v#, off; flat_load_dword v#, v[8:9]; \
        s_load_dword s$, s[8:9], 0; ds_read_b32 v#, v9; v_add_u32 v#, s$, v#; v_readfirstlane_b32 s$, v#; \
        buffer_load_dword v#, off, s[8:11], s$; v_mov_b32_dpp v#, v# row_shl:1; s_waitcnt vmcnt(%); s_waitcnt lgkmcnt(%); s_waitcnt 0; s_nop %",
    ),
    (
        "gfx942",
        "global_load_dword v#, v[8:9], off; ds_read_b32 v#, v9; v_exp_f32 v#, v#; v_add_u32 v#, s$, v#; \
        v_mfma_f32_4x4x1_16b_f32 v[0:3], v#, v9, v[0:3]; v_readfirstlane_b32 s$, v#; buffer_wbl2 sc1; \
        global_store_dword v[8:9], v#, off sc1; s_waitcnt vmcnt(%); s_waitcnt lgkmcnt(%); s_waitcnt 0; s_nop %",
    ),
    (
        "gfx1010",
        "global_load_dword v#, v8, s[0:1]; global_store_dword v[8:9], v#, off; s_load_dword s$, s[8:9], 0; \
        ds_read_b32 v#, v9; s_mov_b32 s$, 0; v_add_nc_u32 v#, s$, v#; s_waitcnt vmcnt(%); s_waitcnt lgkmcnt(%); \
        s_waitcnt_vscnt null, %; s_waitcnt 0",
    ),
    (
        "gfx1200",
        "global_load_b32 v#, v[8:9], off; flat_load_b32 v#, v[8:9]; s_load_b32 s$, s[8:9], 0; ds_load_b32 v#, v9; \
        s_mov_b32 s$, 0; v_add_nc_u32 v#, s$, v#; s_wait_loadcnt %; s_wait_dscnt %; s_wait_kmcnt %; s_wait_loadcnt_dscnt 0; s_wait_alu 0",
    ),
    (
        "gfx1250",
        "global_load_b32 v#, v#, s[8:9]; global_store_b32 v[8:9], v#, off; s_load_b32 s$, s[8:9], s$; s_mov_b32 s$, 0; \
        v_add_nc_u32 v#, s$, v#; v_exp_f32 v#, v#; s_wait_loadcnt %; s_wait_storecnt %; s_wait_xcnt %; s_wait_kmcnt 0",
    ),
];

#[derive(Clone, Debug)]
enum Line {
    Inst(String),
    /// A conditional branch to the line with this number, modulo their count.
    Branch(usize),
}

#[derive(Clone)]
pub struct Program {
    pub mcpu: &'static str,
    lines: Vec<Line>,
}

impl Program {
    pub fn text(&self) -> String {
        let line = |(at, line): (usize, &Line)| match line {
            Line::Inst(text) => format!(".L{at}:\n\t{text}\n"),
            // No two branches test the same condition, so every path can run.
            Line::Branch(to) => format!(".L{at}:\n\ts_cbranch_cdbgsys .L{}\n", to % self.lines.len()),
        };
        let text = self.lines.iter().enumerate().map(line).collect::<String>() + "\ts_endpgm\n";
        if self.mcpu.starts_with("gfx12") {
            text.replace("s_cbranch_cdbgsys", "s_getreg_b32 s20, hwreg(23)\n\ts_cmp_eq_u32 s20, 0\n\ts_cbranch_scc1")
        } else {
            text
        }
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:\n{}", self.mcpu, self.text())
    }
}

impl Arbitrary for Program {
    fn arbitrary(g: &mut Gen) -> Program {
        let (mcpu, pool) = *g.choose(&POOLS).unwrap();
        let pool: Vec<&str> = pool.split("; ").collect();
        let (mut lines, mut branches) = (Vec::new(), 0);
        for _ in 0..2 + usize::arbitrary(g) % 8 {
            if branches < 2 && u8::arbitrary(g) % 5 == 0 {
                branches += 1;
                lines.push(Line::Branch(u8::arbitrary(g).into()));
                continue;
            }
            let template = g.choose(&pool).unwrap().trim();
            let fill = |letter| if "#$%".contains(letter) { *g.choose(&['0', '1', '2']).unwrap() } else { letter };
            lines.push(Line::Inst(template.chars().map(fill).collect()));
        }
        Program { mcpu, lines }
    }

    fn shrink(&self) -> Box<dyn Iterator<Item = Program>> {
        let whole = self.clone();
        Box::new((0..self.lines.len()).filter(|&it| it > 0).map(move |at| {
            let mut smaller = whole.clone();
            smaller.lines.remove(at);
            smaller
        }))
    }
}

/// Checks a property on this many programs, the same ones each time.
pub fn for_all(count: u64, property: impl Testable) {
    QuickCheck::new()
        .rng(Gen::from_size_and_seed(100, 7))
        .tests(count)
        .max_tests(50 * count)
        .min_tests_passed(count)
        .quickcheck(property);
}
