//! The text of a link, and the frame that is the same in every version.
//!
//! After the prefix comes URL-safe Base64 of: the length of the contents, a check byte over that
//! length, the CRC-32 of the contents, and the contents. Those start with a version and a codec.

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

use super::LinkError;
use super::streams::{STREAM_COUNT, Source, Streams};
use crate::varint;

/// Bytes that a link may hold before compression.
pub const MAX_EXPANDED_BYTES: u64 = 1 << 28;

const PREFIX: &str = "ts.";
const VERSION: u8 = 1;
const DEFLATE: u8 = 0;
/// Beyond this a link is far too long to paste, and speed matters more than size.
const THOROUGH_BYTES: usize = 1 << 18;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::URL_SAFE,
    GeneralPurposeConfig::new()
        .with_encode_padding(false)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

/// Whether the text is a link's fragment or a URL that has one, damaged or not.
pub fn is_link(text: &str) -> bool {
    after_prefix(text).is_some()
}

fn after_prefix(text: &str) -> Option<&str> {
    text.split('#')
        .find_map(|part| part.trim_start().strip_prefix(PREFIX).filter(|_| !is_address(part)))
}

/// Tells `ts.example.org/page` from a fragment.
fn is_address(text: &str) -> bool {
    text.split_once('/').is_some_and(|(host, _)| host.len() < 64 && host.matches('.').count() > 1)
}

pub fn seal(streams: &Streams) -> Result<String, LinkError> {
    if streams.iter().map(|stream| stream.len() as u64).sum::<u64>() > MAX_EXPANDED_BYTES {
        return Err(LinkError::OverExpanding);
    }
    let mut contents = vec![VERSION, DEFLATE];
    for stream in streams {
        varint::push(&mut contents, stream.len() as u64);
        if !stream.is_empty() {
            let packed = compress_to_vec(stream, if stream.len() > THOROUGH_BYTES { 3 } else { 9 });
            varint::push(&mut contents, packed.len() as u64);
            contents.extend(packed);
        }
    }
    Ok(frame(&contents))
}

fn frame(contents: &[u8]) -> String {
    let mut bytes = Vec::with_capacity(contents.len() + 16);
    varint::push(&mut bytes, contents.len() as u64);
    bytes.push(crc32fast::hash(&bytes) as u8);
    bytes.extend(crc32fast::hash(contents).to_le_bytes());
    bytes.extend(contents);
    format!("{PREFIX}{}", BASE64.encode(bytes))
}

pub fn open(link: &str) -> Result<Streams, LinkError> {
    let contents = unframe(after_prefix(link).ok_or(LinkError::NotALink)?)?;
    let mut source = match *contents {
        [VERSION, DEFLATE, ref rest @ ..] => Source(rest),
        [version @ VERSION..=u8::MAX, _, ..] => return Err(LinkError::Newer { version }),
        _ => return Err(LinkError::Damaged),
    };
    let (mut streams, mut room) = ([const { Vec::new() }; STREAM_COUNT], MAX_EXPANDED_BYTES);
    for stream in &mut streams {
        let len = source.number()?;
        room = room.checked_sub(len).ok_or(LinkError::OverExpanding)?;
        if len > 0 {
            // One spare byte tells a stream that ends here from one that would go on.
            let inflated = decompress_to_vec_with_limit(source.counted()?, len as usize + 1);
            *stream = match inflated {
                Ok(bytes) if bytes.len() as u64 == len => bytes,
                Err(error) if error.output.len() as u64 > len => {
                    return Err(LinkError::OverExpanding);
                }
                _ => return Err(LinkError::Damaged),
            };
        }
    }
    Ok(streams)
}

/// Line breaks from mail, and anything after the stated length, are ignored.
fn unframe(text: &str) -> Result<Vec<u8>, LinkError> {
    let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
    let mut rest = text.bytes().filter(|byte| !byte.is_ascii_whitespace());
    let digits: Vec<u8> = rest.by_ref().take_while(is_digit).collect();
    let is_interrupted = rest.filter(is_digit).count() > 0;
    let usable = digits.len() - usize::from(digits.len() % 4 == 1);
    let bytes = BASE64.decode(&digits[..usable]).map_err(|_| LinkError::Damaged)?;
    let found = (PREFIX.len() + digits.len()) as u64;
    let cut_off = |expected| match is_interrupted {
        true => LinkError::Damaged,
        false => LinkError::CutOff { found, expected },
    };
    let (len, used) = varint::parse(&bytes).ok_or_else(|| cut_off(None))?;
    let (&[check, a, b, c, d], rest) =
        bytes[used..].split_first_chunk().ok_or_else(|| cut_off(None))?;
    if check != crc32fast::hash(&bytes[..used]) as u8 {
        return Err(LinkError::Damaged);
    }
    let total = len.saturating_add(used as u64 + 5).saturating_mul(4).div_ceil(3);
    let contents = usize::try_from(len).ok().and_then(|len| rest.get(..len));
    let contents = contents.ok_or_else(|| cut_off(Some(PREFIX.len() as u64 + total)))?;
    if crc32fast::hash(contents) != u32::from_le_bytes([a, b, c, d]) {
        return Err(LinkError::Damaged);
    }
    Ok(contents.to_vec())
}
