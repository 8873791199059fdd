//! The compressed form of an offload bundle.
//!
//! A library's bundles may unpack to many times its size, so an entry is unpacked only when it is read.

use crate::{Error, Result};
use std::io::Read;

pub(super) const COMPRESSED: &[u8] = b"CCOB";
/// An entry up to this size is unpacked just to see whether it has any code.
const SMALL_ENTRY: u64 = 64 << 10;
/// The most that one compressed bundle may hold, and one entry of it.
pub(super) const LARGEST_BUNDLE: u64 = 16 << 30;
const LARGEST_ENTRY: u64 = 1 << 30;

/// An entry of a compressed bundle.
#[derive(Clone, Debug)]
pub(super) struct Packed<'b> {
    pub size: u64,
    pub offset: u64,
    pub bundle: &'b [u8],
}

/// What the header of a compressed bundle says.
pub(super) struct Compressed<'b> {
    pub method: u64,
    /// Its length with the header, which the first version does not state.
    pub length: Option<u64>,
    pub size: u64,
    pub data: &'b [u8],
}

pub(super) fn damaged() -> Error {
    Error::new("the offload bundle is damaged or cut short")
}

pub(super) fn number(from: &mut impl Read, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes[..width]).ok().map(|()| u64::from_le_bytes(bytes))
}

pub(super) fn decoder<'r>(method: u64, data: &'r mut &[u8]) -> Option<Box<dyn Read + 'r>> {
    match method {
        0 => Some(Box::new(flate2::bufread::ZlibDecoder::new(data))),
        1 => Some(Box::new(ruzstd::decoding::StreamingDecoder::new(data).ok()?)),
        _ => None,
    }
}

impl<'b> Compressed<'b> {
    pub fn new(bytes: &'b [u8]) -> Option<Self> {
        let mut data = bytes.strip_prefix(COMPRESSED)?;
        let (version, method) = (number(&mut data, 2)?, number(&mut data, 2)?);
        let width = *[4, 4, 8].get(version.checked_sub(1)? as usize)?;
        let length = if version > 1 { Some(number(&mut data, width).filter(|&length| length > 0)?) } else { None };
        let size = number(&mut data, width).filter(|&size| size <= LARGEST_BUNDLE)?;
        let _hash = number(&mut data, 8)?;
        Some(Compressed { method, length, size, data })
    }
}

impl Packed<'_> {
    pub fn is_large(&self) -> bool {
        self.size > SMALL_ENTRY
    }

    pub fn unpack(&self) -> Result<Vec<u8>> {
        let Compressed { method, mut data, .. } = Compressed::new(self.bundle).ok_or_else(damaged)?;
        if self.size > LARGEST_ENTRY {
            return Err(Error::new(format!("it unpacks to more than {} GiB", LARGEST_ENTRY >> 30)));
        }
        let (mut from, mut content) = (decoder(method, &mut data).ok_or_else(damaged)?, Vec::new());
        let skipped = std::io::copy(&mut from.by_ref().take(self.offset), &mut std::io::sink());
        let read = skipped.and_then(|_| from.take(self.size).read_to_end(&mut content));
        read.ok().filter(|&read| read as u64 == self.size).map(|_| content).ok_or_else(damaged)
    }
}
