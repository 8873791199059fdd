//! Reads large and compressed files piece by piece.

use super::kind::{self, HEAD, Packing, SIGNATURE};
use std::io::{self, BufRead, Cursor, Read, Seek};
use std::ops::ControlFlow;

/// The most that is unpacked of one compressed file, and the most of that which is held in memory.
const LARGEST_STREAM: u64 = 64 << 30;
const LARGEST_MEMBER: u64 = 4 << 30;

/// What is done with the name and the content of each member of a packed file.
pub(super) type Visit<'v> = &'v mut dyn FnMut(&str, &mut dyn Read) -> io::Result<ControlFlow<()>>;

pub(super) fn read_up_to(from: impl Read, limit: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    from.take(limit as u64).read_to_end(bytes)
}

fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it unpacks to more than {} GiB", limit >> 30))
}

pub(super) fn read_member(from: &mut dyn Read, bytes: &mut Vec<u8>) -> io::Result<()> {
    match from.take(LARGEST_MEMBER).read_to_end(bytes)? as u64 {
        LARGEST_MEMBER => Err(too_large(LARGEST_MEMBER)),
        _ => Ok(()),
    }
}

/// Visits the members of the file `name`. A compressed file has one, whose name lacks the last ending.
pub(super) fn members(name: &str, packing: Packing, from: &mut dyn BufRead, visit: Visit) -> io::Result<()> {
    let decoder: Box<dyn Read> = match packing {
        Packing::Closed(_) => return Err(io::Error::other(format!("{packing} files are not opened"))),
        Packing::Tar => return tar_members(from, visit),
        Packing::Zip => {
            let mut bytes = Vec::new();
            return read_member(from, &mut bytes).and_then(|()| zip_members(Cursor::new(bytes), visit));
        }
        Packing::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(from)),
        Packing::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(from)),
        Packing::Xz => Box::new(lzma_rust2::XzReader::new(from, true)),
        Packing::Zstd => Box::new(Frames { from, decoder: ruzstd::decoding::FrameDecoder::new() }),
    };
    let (mut content, stem) = (decoder.take(LARGEST_STREAM), name.rsplit_once('.').map_or(name, |(stem, _)| stem));
    _ = visit(stem, &mut content)?;
    if content.limit() == 0 { Err(too_large(LARGEST_STREAM)) } else { Ok(()) }
}

fn tar_members(from: &mut dyn BufRead, visit: Visit) -> io::Result<()> {
    for entry in tar::Archive::new(from).entries()? {
        let mut entry = entry?;
        let name = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if entry.size() > 0 && visit(&name, &mut entry)?.is_break() {
            break;
        }
    }
    Ok(())
}

pub(super) fn zip_members(from: impl Read + Seek, visit: Visit) -> io::Result<()> {
    let mut archive = zip::ZipArchive::new(from)?;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let name = member.name()?.into_owned();
        if member.size() > 0 && visit(&name, &mut member)?.is_break() {
            break;
        }
    }
    Ok(())
}

/// Whether GPU code starts somewhere in a large file of an unknown kind, of which `window` has been read.
pub(super) fn scan(mut window: Vec<u8>, from: &mut dyn Read) -> io::Result<bool> {
    while kind::embedded(&window).next().is_none() {
        window.drain(..window.len().saturating_sub(SIGNATURE));
        if read_up_to(&mut *from, HEAD, &mut window)? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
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
