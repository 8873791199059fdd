//! LLVM's offloading binaries, which clang's new driver puts into `.llvm.offloading`. The format is in its manual's
//! "Offloading Design & Internals".

use super::content::{Content, Entry};
use crate::object::header::{number, slice};
use crate::{Error, Result};

pub(super) const MAGIC: &[u8] = b"\x10\xff\x10\xad";
/// The size of the header.
pub(super) const HEADER: u64 = 32;

fn field(bytes: &[u8], offset: u64) -> Option<u64> {
    slice(bytes, offset, 8).map(number)
}

/// The image of the binary at the start of `bytes`, and the binary's length.
pub(super) fn first(bytes: &[u8]) -> Result<(Entry<'_>, usize)> {
    match slice(bytes, 4, 4).map(number) {
        Some(version @ 2..) => Err(Error::new(format!("its offloading binary has version {version}; only 1 is known"))),
        _ => read(bytes).ok_or_else(|| Error::new("the offloading binary is damaged or cut short")),
    }
}

fn read(bytes: &[u8]) -> Option<(Entry<'_>, usize)> {
    let binary = slice(bytes, 0, field(bytes, 8).filter(|&size| size >= HEADER)?)?;
    let entry = slice(binary, field(binary, 16)?, 40)?;
    let table = slice(binary, field(entry, 8)?, field(entry, 16)?.checked_mul(16)?)?;
    let string = |offset: &[u8]| {
        let rest = binary.get(usize::try_from(number(offset)).ok()?..)?;
        std::ffi::CStr::from_bytes_until_nul(rest).ok()?.to_str().ok()
    };
    let value = |key| table.chunks(16).find(|pair| string(&pair[..8]) == Some(key)).and_then(|pair| string(&pair[8..]));
    let id = format!("{}--{}", value("triple").unwrap_or_default(), value("arch").unwrap_or_default());
    let image = slice(binary, field(entry, 24)?, field(entry, 32)?)?;
    Some((Entry { id, content: Content::Plain(image) }, binary.len()))
}
