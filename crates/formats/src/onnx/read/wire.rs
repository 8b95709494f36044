//! Protocol Buffers' wire format over a file. A field's bytes are read only if they are asked for,
//! where a generated parser would load every weight.

use std::borrow::Cow;
use std::sync::Arc;

use tensorscope_graph::ByteSource;

use crate::limit::StructureBudget;
use crate::window::Window;
use crate::{ReadError, varint};

/// Roughly what a parsed field takes in memory, beyond its bytes.
const FIELD_BYTES: u64 = 16;

/// A range of the file. Reading from it moves its start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn len(self) -> u64 {
        self.end - self.start
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy)]
pub enum Payload {
    /// A varint, or the bits of a fixed-width number.
    Number(u64),
    Bytes(Span),
}

/// How the numbers of a repeated field are written.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Varint,
    Fixed(u64),
}

pub struct Wire {
    window: Window,
    budget: StructureBudget,
}

impl Wire {
    pub fn new(source: Arc<dyn ByteSource>) -> Wire {
        Wire { window: Window::new(source), budget: StructureBudget::default() }
    }

    pub fn source(&self) -> &Arc<dyn ByteSource> {
        self.window.source()
    }

    pub fn whole(&self) -> Span {
        Span { start: 0, end: self.window.size() }
    }

    /// The next field's number and payload, or `None` at the end of the message.
    pub fn field(&mut self, message: &mut Span) -> Result<Option<(u64, Payload)>, ReadError> {
        if message.is_empty() {
            return Ok(None);
        }
        self.budget.spend(FIELD_BYTES)?;
        let offset = message.start;
        let tag = self.varint(message)?;
        let payload = match (tag >> 3, tag & 7) {
            (1.., 0) => Payload::Number(self.varint(message)?),
            (1.., 1) => Payload::Number(self.fixed(message, 8)?),
            (1.., 5) => Payload::Number(self.fixed(message, 4)?),
            (1.., 2) => {
                let len = self.varint(message)?;
                Payload::Bytes(self.take(message, len)?)
            }
            _ => return Err(ReadError::Damaged { offset, problem: "a field has no valid tag" }),
        };
        Ok(Some((tag >> 3, payload)))
    }

    pub fn bytes(&mut self, span: Span) -> Result<&[u8], ReadError> {
        self.budget.spend(span.len())?;
        Ok(self.window.get(span.start, span.len() as usize)?)
    }

    pub fn text(&mut self, span: Span) -> Result<Cow<'_, str>, ReadError> {
        Ok(String::from_utf8_lossy(self.bytes(span)?))
    }

    pub fn string(&mut self, span: Span) -> Result<String, ReadError> {
        self.text(span).map(Cow::into_owned)
    }

    /// Visits one occurrence of a repeated numeric field, whether it is packed or not.
    pub fn numbers(
        &mut self,
        payload: Payload,
        packing: Packing,
        mut visit: impl FnMut(u64),
    ) -> Result<(), ReadError> {
        match payload {
            Payload::Number(number) => visit(number),
            Payload::Bytes(mut span) => {
                while !span.is_empty() {
                    visit(match packing {
                        Packing::Varint => self.varint(&mut span)?,
                        Packing::Fixed(width) => self.fixed(&mut span, width)?,
                    });
                }
            }
        }
        Ok(())
    }

    /// Like [`Wire::numbers`], for numbers that become part of the graph's structure.
    pub fn extend<T>(
        &mut self,
        list: &mut Vec<T>,
        payload: Payload,
        packing: Packing,
        convert: fn(u64) -> T,
    ) -> Result<(), ReadError> {
        if let Payload::Bytes(span) = payload {
            let per_byte = if packing == Packing::Varint { 8 } else { 1 };
            self.budget.spend(span.len().saturating_mul(per_byte))?;
        }
        self.numbers(payload, packing, |number| list.push(convert(number)))
    }

    fn take(&self, from: &mut Span, len: u64) -> Result<Span, ReadError> {
        let taken = Span { start: from.start, end: from.start.saturating_add(len) };
        if taken.end <= from.end {
            from.start = taken.end;
            Ok(taken)
        } else if from.end == self.window.size() {
            Err(ReadError::Truncated { size: from.end, needed: taken.end })
        } else {
            let problem = "a field runs past the end of its message";
            Err(ReadError::Damaged { offset: from.start, problem })
        }
    }

    #[inline]
    fn varint(&mut self, from: &mut Span) -> Result<u64, ReadError> {
        let bytes = self.window.get(from.start, from.len().min(varint::LONGEST as u64) as usize)?;
        if let Some((number, used)) = varint::parse(bytes) {
            from.start += used as u64;
            return Ok(number);
        }
        let len = bytes.len() as u64;
        let offset = self.take(from, len + 1)?.start;
        Err(ReadError::Damaged { offset, problem: "a number is longer than 64 bits" })
    }

    fn fixed(&mut self, from: &mut Span, width: u64) -> Result<u64, ReadError> {
        let start = self.take(from, width)?.start;
        let bytes = self.window.get(start, width as usize)?;
        Ok(bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
}
