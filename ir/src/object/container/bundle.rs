//! Clang's offload bundles, plain, compressed and as text. The format is in its manual's "Clang Offload Bundler".

use super::compressed::{COMPRESSED, Compressed, LARGEST_BUNDLE, Packed, damaged, decoder, number};
use super::content::{Content, Entry};
use crate::object::header::slice;
use crate::{Error, Result};
use std::io::Read;

pub(super) const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
/// The comments around each entry of a bundle of assembly, which its id follows.
const TEXT_START: &[u8] = b"# __CLANG_OFFLOAD_BUNDLE____START__ ";
const TEXT_END: &[u8] = b"# __CLANG_OFFLOAD_BUNDLE____END__ ";
/// Limits of the header, far above what compilers write.
const MOST_ENTRIES: u64 = 4096;
const LONGEST_ID: u64 = 4096;

/// What the header of a bundle says of one entry.
struct Listed {
    id: String,
    offset: u64,
    size: u64,
}

/// Whether the magic number of a bundle is followed by what a bundle has there.
pub(super) fn has_header(bytes: &[u8]) -> bool {
    match bytes.strip_prefix(PLAIN) {
        Some(mut rest) => {
            let mut field = |limit| number(&mut rest, 8).is_some_and(|it| (1..=limit).contains(&it));
            // The number of entries, and the offset of the first.
            field(MOST_ENTRIES) && field(LARGEST_BUNDLE)
        }
        None => Compressed::new(bytes).is_some_and(|it| it.method <= 1),
    }
}

/// The entries of the bundle at the start of `bytes`, and its length.
pub(super) fn first(bytes: &[u8]) -> Result<(Vec<Entry<'_>>, usize)> {
    let (listed, length) = first_header(bytes).ok_or_else(damaged)?;
    let bundle = slice(bytes, 0, length).ok_or_else(damaged)?;
    let entry = |Listed { id, offset, size }| match bundle.starts_with(COMPRESSED) {
        true => Entry { id, content: Content::Compressed(Packed { size, offset, bundle }) },
        false => Entry { id, content: Content::Plain(&bundle[offset as usize..][..size as usize]) },
    };
    Ok((listed.into_iter().filter(|it| it.size > 0).map(entry).collect(), bundle.len()))
}

fn first_header(bytes: &[u8]) -> Option<(Vec<Listed>, u64)> {
    if !bytes.starts_with(COMPRESSED) {
        return header(&mut &bytes[..]);
    }
    let Compressed { method, length, size, mut data } = Compressed::new(bytes)?;
    let mut content = decoder(method, &mut data)?.take(size + 1);
    let (entries, _) = header(&mut content).filter(|&(_, end)| end <= size)?;
    if length.is_none() {
        std::io::copy(&mut content, &mut std::io::sink()).ok()?;
    }
    drop(content);
    Some((entries, length.unwrap_or((bytes.len() - data.len()) as u64)))
}

/// The entries that the header of a plain bundle lists, and where its content ends.
fn header(from: &mut impl Read) -> Option<(Vec<Listed>, u64)> {
    let mut magic = [0; PLAIN.len()];
    from.read_exact(&mut magic).ok().filter(|()| magic == PLAIN)?;
    let (mut found, mut header_length, mut end) = (Vec::new(), PLAIN.len() as u64 + 8, 0);
    for _ in 0..number(from, 8).filter(|&count| count <= MOST_ENTRIES)? {
        let (offset, size, id_length) = (number(from, 8)?, number(from, 8)?, number(from, 8)?);
        let mut id = vec![0; (id_length <= LONGEST_ID).then_some(id_length as usize)?];
        from.read_exact(&mut id).ok()?;
        found.push(Listed { id: String::from_utf8_lossy(&id).into_owned(), size, offset });
        (header_length, end) = (header_length + 24 + id_length, end.max(offset.checked_add(size)?));
    }
    Some((found, end.max(header_length)))
}

/// Whether a text is a bundle of assembly, as `clang -S` writes for several targets.
pub(super) fn is_text(bytes: &[u8]) -> bool {
    bytes.trim_ascii_start().starts_with(TEXT_START)
}

/// The entries of such a text.
pub(super) fn texts(text: &[u8]) -> Result<Vec<Entry<'_>>> {
    let (mut found, mut open, mut at) = (Vec::new(), None, 0);
    for (number, line) in (1..).zip(text.split_inclusive(|&byte| byte == b'\n')) {
        let (start, content) = (at, line.trim_ascii());
        at += line.len();
        match (open, content.strip_prefix(TEXT_START), content.strip_prefix(TEXT_END)) {
            (None, Some(id), _) => open = Some((id, at)),
            (Some((id, first)), _, Some(ended)) if id == ended => {
                let id = String::from_utf8_lossy(id).into_owned();
                found.push(Entry { id, content: Content::Excerpt(text, first..start) });
                open = None;
            }
            (Some(_), None, None) => {}
            (None, None, None) if content.is_empty() || content.starts_with(b";") => {}
            _ => return Err(Error::at(number, "this line belongs to no entry of the offload bundle")),
        }
    }
    if open.is_some() { Err(damaged()) } else { Ok(found) }
}
