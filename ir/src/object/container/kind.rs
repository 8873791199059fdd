//! Tells files apart by how they start.

use super::{bundle, compressed, offloading};
use crate::Error;
use crate::object::header::{number, slice};
use object::elf::{ELFMAG, EM_AMDGPU};

/// How many bytes from its start say what a file is.
pub(super) const HEAD: usize = 1 << 20;
/// How many bytes [`starts_embedded`] looks at.
pub(super) const SIGNATURE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Text,
    CodeObject,
    /// An ELF file for another machine.
    Host,
    Bundle,
    /// One of LLVM's offloading binaries.
    Offloading,
    Archive,
    Bitcode,
    Spirv,
    Packed(Packing),
    Unknown,
}

/// A general format that compresses or collects files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Packing {
    Bzip2,
    Gzip,
    Tar,
    Xz,
    Zip,
    Zstd,
    /// One that is not opened.
    #[strum(to_string = "{0}")]
    Closed(&'static str),
}

const STARTS: [(&[u8], Kind); 18] = [
    (bundle::PLAIN, Kind::Bundle),
    (compressed::COMPRESSED, Kind::Bundle),
    (offloading::MAGIC, Kind::Offloading),
    (b"!<arch>\n", Kind::Archive),
    (b"!<thin>\n", Kind::Archive),
    (b"BC\xc0\xde", Kind::Bitcode),
    (b"\xde\xc0\x17\x0b", Kind::Bitcode),
    (b"\x03\x02\x23\x07", Kind::Spirv),
    (b"\x1f\x8b\x08", Kind::Packed(Packing::Gzip)),
    (b"\xfd7zXZ\0", Kind::Packed(Packing::Xz)),
    (b"PK\x03\x04", Kind::Packed(Packing::Zip)),
    (b"\x28\xb5\x2f\xfd", Kind::Packed(Packing::Zstd)),
    (b"7z\xbc\xaf\x27\x1c", Kind::Packed(Packing::Closed("7z"))),
    (b"\x04\x22\x4d\x18", Kind::Packed(Packing::Closed("lz4"))),
    (b"LZIP\x01", Kind::Packed(Packing::Closed("lzip"))),
    (b"Rar!\x1a\x07", Kind::Packed(Packing::Closed("rar"))),
    (b"\xed\xab\xee\xdb", Kind::Packed(Packing::Closed("rpm"))),
    (b"hsqs", Kind::Packed(Packing::Closed("squashfs"))),
];

impl Kind {
    pub fn of(bytes: &[u8]) -> Kind {
        if bytes.starts_with(&ELFMAG) {
            let is_amdgpu =
                [EM_AMDGPU.to_le_bytes(), EM_AMDGPU.to_be_bytes()].iter().any(|it| slice(bytes, 18, 2) == Some(it));
            return if is_amdgpu { Kind::CodeObject } else { Kind::Host };
        }
        match STARTS.iter().find(|(start, _)| bytes.starts_with(start)) {
            Some(&(_, kind)) => kind,
            None if bytes.starts_with(b"BZh") && slice(bytes, 4, 6) == Some(b"1AY&SY") => Kind::Packed(Packing::Bzip2),
            None if memchr::memchr(0, &bytes[..bytes.len().min(HEAD)]).is_none() => Kind::Text,
            None if slice(bytes, 257, 5) == Some(b"ustar") => Kind::Packed(Packing::Tar),
            None => Kind::Unknown,
        }
    }

    /// Why GPU code of this kind is not read, and what to do.
    pub fn refusal(self) -> Error {
        Error::new(match self {
            Kind::Bitcode => "its GPU code is LLVM bitcode, as -fgpu-rdc and -flto leave it, and gets its waits only \
                when it is linked; check the linked program or library, or give the bitcode to `waitless audit`"
                .to_owned(),
            Kind::Spirv => "its GPU code is SPIR-V, which is compiled only when it is loaded; build for a processor, \
                as with --offload-arch=gfx942"
                .to_owned(),
            Kind::Packed(packing @ Packing::Closed(_)) => {
                format!("this {packing} file may hold GPU code, and waitless does not open it; unpack it first")
            }
            Kind::Packed(packing) => format!("this entry is a {packing} file; take it out of its container first"),
            _ => "this entry is neither a code object nor assembly".to_owned(),
        })
    }
}

/// Whether a code object, a bundle or an offloading binary starts here. Mere mention of a magic number is not enough.
fn starts_embedded(bytes: &[u8]) -> bool {
    let field = |offset, size| slice(bytes, offset, size).map_or(0, number);
    match Kind::of(&bytes[..bytes.len().min(SIGNATURE)]) {
        // The version of the format, and the size of the header.
        Kind::CodeObject => field(20, 4) == 1 && field(52, 2) == 64,
        Kind::Bundle => bundle::has_header(bytes),
        Kind::Offloading => (1..=2).contains(&field(4, 4)) && field(16, 8) == offloading::HEADER,
        _ => false,
    }
}

/// The places at which GPU code may start within other data, in their order.
pub(super) fn embedded(bytes: &[u8]) -> impl Iterator<Item = usize> {
    let magics = [&ELFMAG[..], bundle::PLAIN, compressed::COMPRESSED, offloading::MAGIC];
    itertools::kmerge(magics.map(|magic| memchr::memmem::find_iter(bytes, magic)))
        .filter(|&at| starts_embedded(&bytes[at..]))
}
