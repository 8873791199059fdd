//! The walk through the containers of one file.
//!
//! Whether a file holds GPU code at all is told by a probe, which stops at the first. Containers of any kind may be
//! within each other, so the search and the probe call each other.

use super::content::{Content, Entry, Spill};
use super::kind::{self, HEAD, Kind, Packing, SIGNATURE};
use super::part::{Contents, Part};
use super::streams::{self, read_up_to, scan};
use super::{bundle, offloading, text};
use crate::object::code;
use crate::object::header::{damaged, elf, slice, target_id};
use crate::{Error, Result, TargetHint};
use object::read::archive::ArchiveFile;
use object::read::elf::FileHeader;
use object::{Object, ObjectSection, ObjectSegment};
use std::io::{self, BufReader, Cursor, Read, Seek};
use std::ops::ControlFlow;
use std::path::Path;

/// How many files may be within each other.
const DEEPEST: usize = 8;
const TOO_DEEP: &str = "its archives are nested too deeply";
/// The sections in which a host file holds bundles or offloading binaries.
const SECTIONS: [&str; 2] = [".hip_fatbin", ".llvm.offloading"];
/// What a host's bitcode names if GPU code is among its data.
const BITCODE_MARKS: [&str; 3] = ["amdgcn", "hip_fatbin", ".llvm.offloading"];
/// The starts of the hosts' triples.
const HOSTS: [&str; 10] =
    ["x86_64", "i386", "i686", "aarch64", "arm64", "armv", "powerpc", "riscv", "loongarch", "nvptx"];

pub(super) struct Search<'b, 's> {
    gpu: &'s TargetHint,
    /// How many files the present one is within.
    depth: usize,
    /// How many entries the present file has had.
    count: usize,
    spill: Spill,
    pub found: Contents<'b>,
}

fn mentions(bytes: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| memchr::memmem::find(bytes, word.as_bytes()).is_some())
}

fn printable(name: &str) -> String {
    name.replace(char::is_control, " ")
}

impl Entry<'_> {
    /// Its target id, or what else its id ends in; none if it is not for an AMD GPU.
    fn target_id(&self) -> Option<String> {
        let header = match self.content {
            Content::Plain([]) => return None,
            Content::Plain(bytes) if Kind::of(bytes) == Kind::CodeObject => elf(bytes).map(|it| target_id(&it)).ok(),
            _ => None,
        };
        let is_amd = header.is_some() || ["amdgcn", "amdhsa", "r600"].iter().any(|it| self.id.contains(it));
        let listed = self.id.find("gfx").map(|at| &self.id[at..]).or(self.is_spirv().then_some("amdgcnspirv"));
        is_amd.then(|| listed.map(printable).or(header).unwrap_or_default())
    }

    fn is_spirv(&self) -> bool {
        self.id.contains("spirv")
    }
}

impl<'b, 's> Search<'b, 's> {
    pub fn new(gpu: &'s TargetHint, depth: usize) -> Self {
        Search { gpu, depth, count: 0, spill: Spill::default(), found: Contents::default() }
    }

    /// Takes a file that the user has named, and so vouches for.
    pub fn named(&mut self, name: &str, bytes: &'b [u8]) {
        match Kind::of(bytes) {
            Kind::CodeObject if !is_followed(bytes) => self.found.parts.push(Part::whole(name, bytes)),
            Kind::Text if !bundle::is_text(bytes) && !text::embeds_code(bytes) => {
                self.found.parts.push(Part::whole(name, bytes))
            }
            _ => self.unnamed(name, bytes),
        }
    }

    /// Takes a file of a directory or an archive.
    pub fn unnamed(&mut self, name: &str, bytes: &'b [u8]) {
        self.count = 0;
        if let Err(error) = self.file(name, bytes) {
            self.add(name.to_owned(), Content::Refused(error), TargetHint::default());
        }
    }

    fn add(&mut self, name: String, content: Content<'b>, listed_for: TargetHint) {
        self.found.parts.push(Part { name, content, listed_for: Some(listed_for), opened: None });
    }

    fn file(&mut self, name: &str, bytes: &'b [u8]) -> Result<()> {
        match Kind::of(bytes) {
            Kind::Text => return self.text(name, bytes),
            Kind::CodeObject if is_followed(bytes) => return self.embedded(name, bytes),
            Kind::CodeObject => self.pick(name.to_owned(), &target_id(&elf(bytes)?), Content::Plain(bytes)),
            Kind::Host => return self.host(name, bytes),
            Kind::Bundle | Kind::Offloading => return self.series(name, bytes),
            Kind::Archive => return self.archive(name, bytes),
            Kind::Bitcode if mentions(bytes, &HOSTS) && !mentions(bytes, &BITCODE_MARKS) => {}
            Kind::Spirv if !mentions(bytes, &["amdgcn"]) => {}
            kind @ (Kind::Bitcode | Kind::Spirv) => return Err(kind.refusal()),
            kind @ Kind::Packed(Packing::Closed(_)) => return Err(kind.refusal()),
            Kind::Packed(packing) => {
                match (Probe { gpu: self.gpu, depth: self.depth }).file(name, Cursor::new(bytes))? {
                    Holds::Code => {
                        let unpacked = self.unpack(name, packing, Cursor::new(bytes));
                        return unpacked.map_err(|error| Error::new(format!("cannot unpack it: {error}")));
                    }
                    Holds::OtherTargets(targets) => self.found.left_out.extend(targets),
                    Holds::Nothing => {}
                }
            }
            Kind::Unknown => return self.embedded(name, bytes),
        }
        Ok(())
    }

    fn text(&mut self, name: &str, bytes: &'b [u8]) -> Result<()> {
        if bundle::is_text(bytes) {
            let entries = bundle::texts(bytes)?;
            self.entries(name, entries);
        } else if text::embeds_code(bytes) {
            return Err(Error::new("this is a host's assembly with GPU code among its data; check its object file"));
        } else if text::is_gpu_code(name, bytes) {
            self.add(name.to_owned(), Content::Plain(bytes), TargetHint::default());
        }
        Ok(())
    }

    /// Whether code for a target may run on the user's processor. The members of an unknown generic one are not known.
    fn is_wanted(&self, id: &str) -> bool {
        match TargetHint::from_id(id) {
            Ok(own) => own.runs_on(self.gpu),
            Err(_) => self.gpu.processor().is_none() || id.is_empty() || id.contains("generic"),
        }
    }

    fn pick(&mut self, name: String, id: &str, content: Content<'b>) {
        let is_empty = |bytes: &[u8]| Kind::of(bytes) == Kind::CodeObject && !code::has_code(bytes);
        let is_cheap = !matches!(&content, Content::Compressed(packed) if packed.is_large());
        if !self.is_wanted(id) {
            self.found.left_out.push(id.to_owned());
        } else if !(is_cheap && content.bytes().is_ok_and(|bytes| is_empty(&bytes))) {
            self.add(name, content, TargetHint::from_id(id).unwrap_or_default());
        }
    }

    /// Takes the entries of one bundle.
    fn entries(&mut self, name: &str, entries: Vec<Entry<'b>>) {
        let entries: Vec<_> = entries.into_iter().filter_map(|it| Some((it.target_id()?, it))).collect();
        // The runtime compiles SPIR-V only for a processor that the bundle has no code for.
        let has_own =
            self.gpu.processor().is_some() && entries.iter().any(|(id, it)| !it.is_spirv() && self.is_wanted(id));
        for (id, entry) in entries {
            // The lines of a text bundle are those of its file.
            let is_excerpt = matches!(entry.content, Content::Excerpt(..)) && self.depth == 0;
            let name = if is_excerpt { name.to_owned() } else { format!("{name}[{}:{id}]", self.count) };
            self.count += 1;
            match (entry.is_spirv(), entry.content) {
                (true, _) if has_own => self.found.left_out.push(id),
                (true, _) => self.add(name, Content::Refused(Kind::Spirv.refusal()), TargetHint::default()),
                (_, content @ Content::Excerpt(..)) if !is_excerpt => {
                    let content = self.spill.keep(&content);
                    self.pick(name, &id, content)
                }
                (_, content) => self.pick(name, &id, content),
            }
        }
    }

    /// Takes the bundle, offloading binary or code object at the start of `bytes`, and gives its length.
    fn first(&mut self, name: &str, bytes: &'b [u8]) -> Result<usize> {
        let (entries, length) = match Kind::of(&bytes[..bytes.len().min(SIGNATURE)]) {
            Kind::Offloading => offloading::first(bytes).map(|(entry, length)| (vec![entry], length))?,
            Kind::CodeObject => {
                let object = first_object(bytes)?;
                (vec![Entry { id: String::new(), content: Content::Plain(object) }], object.len())
            }
            _ => bundle::first(bytes)?,
        };
        self.entries(name, entries);
        Ok(length)
    }

    /// Takes such things that follow each other, with zeros between them.
    fn series(&mut self, name: &str, mut bytes: &'b [u8]) -> Result<()> {
        while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
            bytes = &bytes[start + self.first(name, &bytes[start..])?..];
        }
        Ok(())
    }

    /// Takes such things wherever they stand in other data, as those do that a program loads from an array.
    fn embedded(&mut self, name: &str, bytes: &'b [u8]) -> Result<()> {
        let mut end = 0;
        for start in kind::embedded(bytes) {
            if start >= end {
                end = start + self.first(name, &bytes[start..])?;
            }
        }
        Ok(())
    }

    fn host(&mut self, name: &str, bytes: &'b [u8]) -> Result<()> {
        let (file, mut bundled) = (object::File::parse(bytes).map_err(damaged)?, Vec::new());
        if file.sections().next().is_none() {
            return self.embedded(name, bytes);
        }
        for section in file.sections() {
            let (title, data) = (section.name_bytes().map_err(damaged)?, section.data().map_err(damaged)?);
            if let Some(id) = title.strip_prefix(bundle::PLAIN) {
                bundled.push(Entry { id: String::from_utf8_lossy(id).into_owned(), content: Content::Plain(data) });
            } else if SECTIONS.iter().any(|it| title == it.as_bytes()) {
                self.series(name, data)?;
            } else {
                self.embedded(name, data)?;
            }
        }
        self.entries(name, bundled);
        Ok(())
    }

    fn archive(&mut self, name: &str, bytes: &'b [u8]) -> Result<()> {
        if self.depth == DEEPEST {
            return Err(Error::new(TOO_DEEP));
        }
        let damaged = |error| Error::new(format!("the archive is damaged or cut short: {error}"));
        for member in ArchiveFile::parse(bytes).map_err(damaged)?.members() {
            let member = member.map_err(damaged)?;
            let own = String::from_utf8_lossy(member.name());
            let (full, mut inner) = (format!("{name}({})", printable(&own)), Search::new(self.gpu, self.depth + 1));
            match member.is_thin() {
                true => inner.linked(&full, &Path::new(name).with_file_name(&*own)),
                false => inner.unnamed(&full, member.data(bytes).map_err(damaged)?),
            }
            self.found.parts.extend(inner.found.parts);
            self.found.left_out.extend(inner.found.left_out);
        }
        Ok(())
    }

    /// Takes the file that a member of a thin archive stands for.
    fn linked(&mut self, name: &str, path: &Path) {
        let is_other = path.exists() && !path.is_file();
        let bytes = match if is_other { Err(io::Error::other("it is no file")) } else { std::fs::read(path) } {
            Ok(bytes) => bytes,
            Err(error) => {
                let cause = format!("cannot read {}, which the thin archive names: {error}", path.display());
                return self.add(name.to_owned(), Content::Refused(Error::new(cause)), TargetHint::default());
            }
        };
        self.passing(name, &bytes, self.depth);
    }

    /// Takes a file whose bytes do not stay in memory.
    fn passing(&mut self, name: &str, bytes: &[u8], depth: usize) {
        let mut inner = Search { spill: std::mem::take(&mut self.spill), ..Search::new(self.gpu, depth) };
        inner.unnamed(name, bytes);
        self.spill = inner.spill;
        self.found.left_out.extend(inner.found.left_out);
        for Part { name, content, listed_for, .. } in inner.found.parts {
            let content = self.spill.keep(&content);
            self.add(name, content, listed_for.unwrap_or_default());
        }
    }

    /// Takes the members of a compressed file or a general archive.
    fn unpack(&mut self, name: &str, packing: Packing, mut from: Cursor<&[u8]>) -> io::Result<()> {
        let mut visit = |own: &str, member: &mut dyn Read| self.member(name, own, member, self.depth + 1);
        match packing {
            Packing::Zip => streams::zip_members(from, &mut visit),
            _ => streams::members(
                &Path::new(name).file_name().unwrap_or_default().to_string_lossy(),
                packing,
                &mut from,
                &mut visit,
            ),
        }
    }

    fn member(&mut self, outer: &str, own: &str, from: &mut dyn Read, depth: usize) -> io::Result<ControlFlow<()>> {
        let mut bytes = Vec::new();
        read_up_to(&mut *from, HEAD, &mut bytes)?;
        match Kind::of(&bytes) {
            _ if depth > DEEPEST => return Err(io::Error::other(TOO_DEEP)),
            Kind::Text if !text::is_named_as_code(own) && !text::is_gpu_code(own, &bytes) => {}
            // What a compressed archive unpacks to is not held as a whole.
            Kind::Packed(Packing::Tar) => {
                let mut all = BufReader::new(Cursor::new(bytes).chain(from));
                streams::members(own, Packing::Tar, &mut all, &mut |own, from| {
                    self.member(outer, own, from, depth + 1)
                })?;
            }
            _ => {
                streams::read_member(from, &mut bytes)?;
                self.passing(&format!("{outer}({})", printable(own)), &bytes, depth);
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}

/// The code object at the start of `bytes`, without what follows it.
fn first_object(bytes: &[u8]) -> Result<&[u8]> {
    let file = elf(bytes)?;
    let (header, count) = (file.elf_header(), file.elf_section_table().len() as u64);
    let table_end = header.e_shoff(file.endian()).saturating_add(count * u64::from(header.e_shentsize(file.endian())));
    let contents = file.sections().filter_map(|it| it.file_range()).chain(file.segments().map(|it| it.file_range()));
    let end = contents.map(|(offset, size)| offset.saturating_add(size)).fold(table_end, u64::max);
    slice(bytes, 0, end).ok_or_else(|| Error::new("the ELF file is damaged or cut short"))
}

/// Whether more GPU code follows the code object at the start of `bytes`.
fn is_followed(bytes: &[u8]) -> bool {
    first_object(bytes).is_ok_and(|first| kind::embedded(&bytes[first.len()..]).next().is_some())
}

/// What GPU code a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holds {
    /// None.
    Nothing,
    /// Only code for these targets, none of which runs on the processor that the user has named.
    OtherTargets(Vec<String>),
    /// Code to check, or something that may be such code and will be refused.
    Code,
}

impl Holds {
    fn and(self, other: Holds) -> Holds {
        match (self, other) {
            (Holds::OtherTargets(some), Holds::OtherTargets(more)) => Holds::OtherTargets([some, more].concat()),
            (Holds::Code, _) | (_, Holds::Code) => Holds::Code,
            (Holds::Nothing, holds) | (holds, Holds::Nothing) => holds,
        }
    }
}

pub(crate) fn holds(name: &str, file: impl Read + Seek, gpu: &TargetHint) -> Result<Holds> {
    Probe { gpu, depth: 0 }.file(name, file)
}

/// Says whether a file that nobody has named holds GPU code, without keeping more of it in memory than that needs.
#[derive(Clone, Copy)]
struct Probe<'p> {
    gpu: &'p TargetHint,
    /// How many files this one is within.
    depth: usize,
}

impl Probe<'_> {
    fn file(self, name: &str, mut file: impl Read + Seek) -> Result<Holds> {
        let mut start = Vec::new();
        let probed = read_up_to(&mut file, SIGNATURE, &mut start).and_then(|_| file.rewind()).and_then(|()| {
            if Kind::of(&start) == Kind::Packed(Packing::Zip) {
                self.any(|visit| streams::zip_members(file, visit))
            } else {
                self.stream(name, &mut file)
            }
        });
        probed.map_err(|error| Error::new(format!("cannot tell whether it holds GPU code: {error}")))
    }

    fn stream(self, name: &str, from: &mut dyn Read) -> io::Result<Holds> {
        let mut bytes = Vec::new();
        read_up_to(&mut *from, HEAD, &mut bytes)?;
        match Kind::of(&bytes) {
            Kind::Packed(Packing::Closed(_)) => return Ok(Holds::Code),
            Kind::Packed(packing) => {
                let mut all = BufReader::new(Cursor::new(bytes).chain(from));
                return self.any(|visit| streams::members(name, packing, &mut all, visit));
            }
            Kind::Unknown if text::is_named_as_code(name) => return Ok(Holds::Code),
            Kind::Unknown if bytes.len() == HEAD => {
                return Ok(if scan(bytes, from)? { Holds::Code } else { Holds::Nothing });
            }
            Kind::Text if !text::is_named_as_code(name) && !text::is_gpu_code(name, &bytes) => {
                return Ok(Holds::Nothing);
            }
            _ if self.depth == 0 => _ = from.read_to_end(&mut bytes)?,
            _ => streams::read_member(from, &mut bytes)?,
        }
        let mut search = Search::new(self.gpu, self.depth);
        search.unnamed(name, &bytes);
        Ok(match search.found {
            found if !found.parts.is_empty() => Holds::Code,
            found if found.left_out.is_empty() => Holds::Nothing,
            found => Holds::OtherTargets(found.left_out),
        })
    }

    fn inner(self) -> io::Result<Self> {
        let depth = Some(self.depth + 1).filter(|&it| it <= DEEPEST);
        Ok(Probe { depth: depth.ok_or_else(|| io::Error::other(TOO_DEEP))?, ..self })
    }

    /// What the members hold that `walk` visits.
    fn any(self, walk: impl FnOnce(streams::Visit) -> io::Result<()>) -> io::Result<Holds> {
        let mut holds = Holds::Nothing;
        walk(&mut |name, member| {
            holds = std::mem::replace(&mut holds, Holds::Nothing).and(self.inner()?.stream(name, member)?);
            Ok(if holds == Holds::Code { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        Ok(holds)
    }
}
