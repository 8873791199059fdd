//! Clang's offload bundles, plain and compressed. The format is in its manual's "Clang Offload Bundler".

use crate::{Error, Result};
use object::read::Bytes;
use std::borrow::Cow;
use std::io::Read;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// The most that one compressed bundle may hold.
const LARGEST: u64 = 1 << 32;

/// An entry's id and content.
type Entry<'b> = (String, Cow<'b, [u8]>);

pub(super) fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN) || bytes.starts_with(COMPRESSED)
}

/// The entries of bundles that follow each other, with zeros between them.
pub(super) fn entries(mut bytes: &[u8]) -> Result<Vec<Entry<'_>>> {
    let damaged = || Error::new("the offload bundle is damaged or cut short");
    let mut found = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        bytes = &bytes[start..];
        let length = if bytes.starts_with(COMPRESSED) {
            let (content, length) = decompress(bytes).ok_or_else(damaged)?;
            let (inner, _) = plain(&content).ok_or_else(damaged)?;
            found.extend(inner.into_iter().map(|(id, bytes)| (id, Cow::Owned(bytes.into_owned()))));
            length
        } else {
            let (inner, length) = plain(bytes).ok_or_else(damaged)?;
            found.extend(inner);
            length
        };
        bytes = bytes.get(length..).ok_or_else(damaged)?;
    }
    Ok(found)
}

fn number(from: &mut Bytes, width: usize) -> Option<usize> {
    let bytes = from.read_bytes(width).ok()?.0;
    bytes.iter().rev().fold(0u64, |value, &byte| value << 8 | u64::from(byte)).try_into().ok()
}

/// The entries of the plain bundle at the start of `bytes`, and its length.
fn plain(bytes: &[u8]) -> Option<(Vec<Entry<'_>>, usize)> {
    let mut header = Bytes(bytes.strip_prefix(PLAIN)?);
    let (mut found, mut end) = (Vec::new(), 0);
    for _ in 0..number(&mut header, 8)? {
        let (offset, size, id_length) = (number(&mut header, 8)?, number(&mut header, 8)?, number(&mut header, 8)?);
        let id = String::from_utf8_lossy(header.read_bytes(id_length).ok()?.0);
        found.push((id.into_owned(), bytes.get(offset..)?.get(..size)?.into()));
        end = end.max(offset + size);
    }
    Some((found, end.max(bytes.len() - header.len())))
}

/// The content of the compressed bundle at the start of `bytes`, and its length.
fn decompress(bytes: &[u8]) -> Option<(Vec<u8>, usize)> {
    let mut header = Bytes(bytes.strip_prefix(COMPRESSED)?);
    let (version, method) = (number(&mut header, 2)?, number(&mut header, 2)?);
    let width = *[4, 4, 8].get(version.checked_sub(1)?)?;
    let total = if version > 1 { Some(number(&mut header, width)?) } else { None };
    let size = number(&mut header, width).filter(|&size| size as u64 <= LARGEST)?;
    header.skip(8).ok()?;
    let (mut rest, mut content) = (header.0, Vec::new());
    let decoder: Box<dyn Read> = match method {
        0 => Box::new(flate2::bufread::ZlibDecoder::new(&mut rest)),
        1 => Box::new(ruzstd::decoding::StreamingDecoder::new(&mut rest).ok()?),
        _ => return None,
    };
    decoder.take(size as u64 + 1).read_to_end(&mut content).ok().filter(|&read| read == size)?;
    Some((content, total.filter(|&total| total > 0).unwrap_or(bytes.len() - rest.len())))
}
