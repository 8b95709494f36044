//! A link keeps each kind of data in a stream of its own, where it repeats and compresses well.

use rustc_hash::FxHashMap;

use super::LinkError;
use crate::varint;

#[derive(Clone, Copy)]
pub enum Stream {
    /// Words, the patterns of names, and the extras.
    Text,
    /// Operators, operands and attributes.
    Structure,
    /// Which pattern each name has.
    Patterns,
    /// The numbers in names.
    Numbers,
    /// Declared types and constants.
    Types,
}

pub const STREAM_COUNT: usize = 5;

pub type Streams = [Vec<u8>; STREAM_COUNT];

/// Ends a text. It cannot occur in UTF-8.
const END_OF_TEXT: u8 = 0xff;

pub trait Sink {
    fn number(&mut self, number: u64);

    fn signed(&mut self, number: i64) {
        self.number((number << 1 ^ number >> 63) as u64);
    }

    fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    fn counted(&mut self, bytes: &[u8]);

    fn text(&mut self, text: &[u8]);
}

impl Sink for Vec<u8> {
    fn number(&mut self, number: u64) {
        varint::push(self, number);
    }

    fn counted(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.extend(bytes);
    }

    fn text(&mut self, text: &[u8]) {
        self.extend(text);
        self.push(END_OF_TEXT);
    }
}

/// The unread part of a stream. Each method undoes the [`Sink`] method of its name.
#[derive(Clone, Copy)]
pub struct Source<'a>(pub &'a [u8]);

impl<'a> Source<'a> {
    pub fn number(&mut self) -> Result<u64, LinkError> {
        let (number, used) = varint::parse(self.0).ok_or(LinkError::Damaged)?;
        self.0 = &self.0[used..];
        Ok(number)
    }

    pub fn narrow<T: TryFrom<u64>>(&mut self) -> Result<T, LinkError> {
        T::try_from(self.number()?).map_err(|_| LinkError::Damaged)
    }

    pub fn signed(&mut self) -> Result<i64, LinkError> {
        self.number().map(|number| (number >> 1) as i64 ^ -((number & 1) as i64))
    }

    pub fn counted(&mut self) -> Result<&'a [u8], LinkError> {
        let (len, bytes) = (self.narrow()?, self.0);
        let (taken, rest) = bytes.split_at_checked(len).ok_or(LinkError::Damaged)?;
        self.0 = rest;
        Ok(taken)
    }

    pub fn text(&mut self) -> Result<&'a [u8], LinkError> {
        let len = self.0.iter().position(|&byte| byte == END_OF_TEXT).ok_or(LinkError::Damaged)?;
        let text = &self.0[..len];
        self.0 = &self.0[len + 1..];
        Ok(text)
    }

    /// Reads a reference that [`Table::refer`] wrote: the position of a known entry, or `None` if
    /// a new one follows.
    pub fn reference(&mut self, known: usize) -> Result<Option<usize>, LinkError> {
        let reference: usize = self.narrow()?;
        if reference <= known { Ok(reference.checked_sub(1)) } else { Err(LinkError::Damaged) }
    }
}

/// Numbers entries in order of first use, so that each is spelled out once.
#[derive(Default)]
pub struct Table(FxHashMap<Vec<u8>, usize>);

impl Table {
    /// Writes a reference. Gives the entry's position, and whether it is new and must follow.
    pub fn refer(&mut self, entry: &[u8], out: &mut Vec<u8>) -> (usize, bool) {
        let known = self.0.get(entry).copied();
        out.count(known.map_or(0, |position| position + 1));
        let position = known.unwrap_or(self.0.len());
        if known.is_none() {
            self.0.insert(entry.to_vec(), position);
        }
        (position, known.is_none())
    }
}
