//! Reads large and compressed files piece by piece.

use super::kind::{self, HEAD, SIGNATURE};
use std::io::{self, BufRead, Read};

pub(super) fn read_up_to(from: impl Read, limit: usize, bytes: &mut Vec<u8>) -> io::Result<usize> {
    from.take(limit as u64).read_to_end(bytes)
}

pub(super) fn too_large(limit: u64) -> io::Error {
    io::Error::other(format!("it unpacks to more than {} GiB", limit >> 30))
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
pub(super) struct Frames<'f> {
    pub from: &'f mut dyn BufRead,
    pub decoder: ruzstd::decoding::FrameDecoder,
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
