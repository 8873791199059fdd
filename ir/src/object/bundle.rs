//! Clang's offload bundles, plain and compressed. The format is in its manual's "Clang Offload Bundler".
//!
//! A library's bundles may unpack to many times its size, so an entry is unpacked only when it is read.

use crate::{Error, Result};
use std::borrow::Cow;
use std::io::Read;

const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";
/// The most that one compressed bundle may hold, and one entry of it.
const LARGEST_BUNDLE: u64 = 16 << 30;
const LARGEST_ENTRY: u64 = 1 << 30;
/// Limits of the header, far above what compilers write.
const MOST_ENTRIES: u64 = 4096;
const LONGEST_ID: u64 = 4096;

/// One file in a bundle.
#[derive(Clone, Debug)]
pub(super) struct Entry<'b> {
    /// What it is for, such as `hipv4-amdgcn-amd-amdhsa--gfx942`.
    pub id: String,
    pub size: u64,
    offset: u64,
    /// The bundle, and whatever follows it.
    bundle: &'b [u8],
}

/// What the header of a compressed bundle says.
struct Compressed<'b> {
    method: u64,
    /// Its length with the header, which the first version does not state.
    length: Option<u64>,
    size: u64,
    data: &'b [u8],
}

fn damaged() -> Error {
    Error::new("the offload bundle is damaged or cut short")
}

fn number(from: &mut impl Read, width: usize) -> Option<u64> {
    let mut bytes = [0; 8];
    from.read_exact(&mut bytes[..width]).ok().map(|()| u64::from_le_bytes(bytes))
}

pub(super) fn starts(bytes: &[u8]) -> bool {
    bytes.starts_with(PLAIN) || bytes.starts_with(COMPRESSED)
}

/// The entries of bundles that follow each other, with zeros between them.
pub(super) fn entries(mut bytes: &[u8]) -> Result<Vec<Entry<'_>>> {
    let mut found = Vec::new();
    while let Some(start) = bytes.iter().position(|&byte| byte != 0) {
        bytes = &bytes[start..];
        let (inner, length) = first_bundle(bytes).ok_or_else(damaged)?;
        found.extend(inner);
        bytes = usize::try_from(length).ok().and_then(|length| bytes.get(length..)).ok_or_else(damaged)?;
    }
    Ok(found)
}

/// The entries of the bundle at the start of `bytes`, and its length.
fn first_bundle(bytes: &[u8]) -> Option<(Vec<Entry<'_>>, u64)> {
    if !bytes.starts_with(COMPRESSED) {
        return header(&mut &bytes[..], bytes);
    }
    let Compressed { method, length, size, mut data } = Compressed::new(bytes)?;
    let mut content = decoder(method, &mut data)?.take(size + 1);
    let (entries, _) = header(&mut content, bytes).filter(|it| it.1 <= size)?;
    if length.is_none() {
        std::io::copy(&mut content, &mut std::io::sink()).ok()?;
    }
    drop(content);
    Some((entries, length.unwrap_or((bytes.len() - data.len()) as u64)))
}

/// The entries that the header of a plain bundle lists, and where its content ends.
fn header<'b>(from: &mut impl Read, bundle: &'b [u8]) -> Option<(Vec<Entry<'b>>, u64)> {
    let mut magic = [0; PLAIN.len()];
    from.read_exact(&mut magic).ok().filter(|()| magic == PLAIN)?;
    let (mut found, mut header_length, mut end) = (Vec::new(), PLAIN.len() as u64 + 8, 0);
    for _ in 0..number(from, 8).filter(|&count| count <= MOST_ENTRIES)? {
        let (offset, size, id_length) = (number(from, 8)?, number(from, 8)?, number(from, 8)?);
        let mut id = vec![0; (id_length <= LONGEST_ID).then_some(id_length as usize)?];
        from.read_exact(&mut id).ok()?;
        found.push(Entry { id: String::from_utf8_lossy(&id).into_owned(), size, offset, bundle });
        (header_length, end) = (header_length + 24 + id_length, end.max(offset.checked_add(size)?));
    }
    Some((found, end.max(header_length)))
}

fn decoder<'r>(method: u64, data: &'r mut &[u8]) -> Option<Box<dyn Read + 'r>> {
    match method {
        0 => Some(Box::new(flate2::bufread::ZlibDecoder::new(data))),
        1 => Some(Box::new(ruzstd::decoding::StreamingDecoder::new(data).ok()?)),
        _ => None,
    }
}

impl<'b> Compressed<'b> {
    fn new(bytes: &'b [u8]) -> Option<Self> {
        let mut data = bytes.strip_prefix(COMPRESSED)?;
        let (version, method) = (number(&mut data, 2)?, number(&mut data, 2)?);
        let width = *[4, 4, 8].get(version.checked_sub(1)? as usize)?;
        let length = if version > 1 { Some(number(&mut data, width).filter(|&length| length > 0)?) } else { None };
        let size = number(&mut data, width).filter(|&size| size <= LARGEST_BUNDLE)?;
        let _hash = number(&mut data, 8)?;
        Some(Compressed { method, length, size, data })
    }
}

impl<'b> Entry<'b> {
    pub fn content(&self) -> Result<Cow<'b, [u8]>> {
        let Some(Compressed { method, mut data, .. }) = Compressed::new(self.bundle) else {
            return Ok(self.bundle[self.offset as usize..][..self.size as usize].into());
        };
        if self.size > LARGEST_ENTRY {
            return Err(Error::new(format!("it unpacks to more than {} GiB", LARGEST_ENTRY >> 30)));
        }
        let (mut from, mut content) = (decoder(method, &mut data).ok_or_else(damaged)?, Vec::new());
        let skipped = std::io::copy(&mut from.by_ref().take(self.offset), &mut std::io::sink());
        let read = skipped.and_then(|_| from.take(self.size).read_to_end(&mut content));
        read.ok().filter(|&read| read as u64 == self.size).map(|_| content.into()).ok_or_else(damaged)
    }
}
