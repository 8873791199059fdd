//! Says whether a file that nobody has named holds GPU code, without keeping more of it in memory than that needs.
//!
//! Compressed files and general archives are looked into only for this. What they hold is not checked.

use super::kind::{self, HEAD, Kind, Packing, SIGNATURE};
use super::{Search, text};
use crate::{Error, Result, TargetHint};
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};

/// The most that is unpacked of one compressed file, and the most of that which is held in memory.
const LARGEST_STREAM: u64 = 64 << 30;
const LARGEST_MEMBER: u64 = 4 << 30;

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

#[derive(Clone, Copy)]
pub(super) struct Probe<'p> {
    pub gpu: &'p TargetHint,
    /// How many files this one is within.
    pub depth: usize,
}

fn read_up_to(from: impl Read, limit: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    from.take(limit as u64).read_to_end(bytes)
}

impl Probe<'_> {
    pub fn file(self, name: &str, mut file: impl Read + Seek) -> Result<Holds> {
        let mut start = Vec::new();
        let probed = read_up_to(&mut file, SIGNATURE, &mut start).and_then(|_| file.rewind()).and_then(|()| {
            if Kind::of(&start) == Kind::Packed(Packing::Zip) { self.zip(file) } else { self.stream(name, &mut file) }
        });
        probed.map_err(|error| Error::new(format!("cannot tell whether it holds GPU code: {error}")))
    }

    fn stream(self, name: &str, from: &mut dyn Read) -> io::Result<Holds> {
        let mut bytes = Vec::new();
        read_up_to(&mut *from, HEAD, &mut bytes)?;
        match Kind::of(&bytes) {
            Kind::Packed(packing) => {
                return self.unpack(name, packing, &mut BufReader::new(Cursor::new(bytes).chain(from)));
            }
            Kind::Unknown if text::is_named_as_code(name) => return Ok(Holds::Code),
            Kind::Unknown if bytes.len() == HEAD => return scan(bytes, from),
            Kind::Text if !text::is_named_as_code(name) && !text::is_gpu_code(name, &bytes) => {
                return Ok(Holds::Nothing);
            }
            _ => self.read_rest(from, &mut bytes)?,
        }
        let mut search = Search::new(self.gpu, self.depth);
        search.unnamed(name, &bytes);
        Ok(match search.found {
            found if !found.parts.is_empty() => Holds::Code,
            found if found.left_out.is_empty() => Holds::Nothing,
            found => Holds::OtherTargets(found.left_out),
        })
    }

    fn read_rest(self, from: &mut dyn Read, bytes: &mut Vec<u8>) -> io::Result<()> {
        let limit = if self.depth == 0 { u64::MAX } else { LARGEST_MEMBER };
        match from.take(limit).read_to_end(bytes)? as u64 == limit {
            true => Err(too_large(limit)),
            false => Ok(()),
        }
    }

    fn inner(self) -> io::Result<Self> {
        let depth = Some(self.depth + 1).filter(|&it| it <= super::DEEPEST);
        Ok(Probe { depth: depth.ok_or_else(|| io::Error::other(super::TOO_DEEP))?, ..self })
    }

    fn unpack(self, name: &str, packing: Packing, from: &mut dyn BufRead) -> io::Result<Holds> {
        let decoder: Box<dyn Read> = match packing {
            Packing::Closed(_) => return Ok(Holds::Code),
            Packing::Tar => return self.tar(from),
            Packing::Zip => {
                let mut bytes = Vec::new();
                return self.read_rest(from, &mut bytes).and_then(|()| self.zip(Cursor::new(bytes)));
            }
            Packing::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(from)),
            Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(from)),
            Packing::Xz => Box::new(lzma_rust2::XzReader::new(from, true)),
            Packing::Zstd => Box::new(Frames { from, decoder: ruzstd::decoding::FrameDecoder::new() }),
        };
        let (mut content, stem) = (decoder.take(LARGEST_STREAM), name.rsplit_once('.').map_or(name, |(stem, _)| stem));
        let holds = self.inner()?.stream(stem, &mut content)?;
        if content.limit() == 0 { Err(too_large(LARGEST_STREAM)) } else { Ok(holds) }
    }

    fn tar(self, from: &mut dyn BufRead) -> io::Result<Holds> {
        tar::Archive::new(from).entries()?.try_fold(Holds::Nothing, |holds, entry| {
            let mut entry = entry?;
            if holds == Holds::Code || entry.size() == 0 {
                return Ok(holds);
            }
            let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
            Ok(holds.and(self.inner()?.stream(&name, &mut entry)?))
        })
    }

    fn zip(self, from: impl Read + Seek) -> io::Result<Holds> {
        let mut archive = zip::ZipArchive::new(from)?;
        (0..archive.len()).try_fold(Holds::Nothing, |holds, index| {
            let mut member = archive.by_index(index)?;
            if holds == Holds::Code || member.size() == 0 {
                return Ok(holds);
            }
            let name = member.name()?.into_owned();
            Ok(holds.and(self.inner()?.stream(&name, &mut member)?))
        })
    }
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it unpacks to more than {} GiB", limit >> 30))
}

/// Looks for the start of GPU code in a large file of an unknown kind, of which `window` has been read.
fn scan(mut window: Vec<u8>, from: &mut dyn Read) -> io::Result<Holds> {
    while kind::embedded(&window).next().is_none() {
        window.drain(..window.len().saturating_sub(SIGNATURE));
        if read_up_to(&mut *from, HEAD, &mut window)? == 0 {
            return Ok(Holds::Nothing);
        }
    }
    Ok(Holds::Code)
}

/// The content of all the frames of a zstd file.
struct Frames<'f> {
    from: &'f mut dyn BufRead,
    decoder: ruzstd::decoding::FrameDecoder,
}

impl Read for Frames<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.decoder.can_collect() == 0 {
            if !self.decoder.is_finished() {
                let strategy = ruzstd::decoding::BlockDecodingStrategy::UptoBlocks(1);
                self.decoder.decode_blocks(&mut self.from, strategy).map_err(io::Error::other)?;
            } else if self.from.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.decoder.reset(&mut self.from).map_err(io::Error::other)?;
            }
        }
        self.decoder.read(buffer)
    }
}
