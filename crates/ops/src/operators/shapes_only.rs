//! Operators whose shapes are known, but which cannot run.

use super::prelude::*;
use crate::attrs::PixelFormat;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::StringConcat, |b| {
        described(b, |b, x| Ok(vec![(DType::String, b.broadcast(&x.shape, &b.input(1)?.shape)?)]))
    }),
    (Op::RegexFullMatch, |b| described(b, |_, x| Ok(vec![(DType::Bool, x.shape.to_vec())]))),
    (Op::StringSplit, |b| {
        described(b, |b, x| {
            let pieces = inserted(&x.shape, x.rank(), b.fresh_size());
            Ok(vec![(DType::String, pieces), (DType::I64, x.shape.to_vec())])
        })
    }),
    (Op::StringNormalizer, |b| {
        described(b, |b, x| Ok(vec![(DType::String, with_last(x, b.fresh_size()))]))
    }),
    (Op::TfIdfVectorizer, |b| {
        described(b, |b, x| {
            let largest = attrs::TfIdfVectorizer::of(b.node).ngram_indexes()?.iter().max();
            let largest = largest.ok_or(OpError::MissingAttribute("ngram_indexes"))?;
            Ok(vec![(DType::F32, with_last(x, Dim::from(*largest) + 1))])
        })
    }),
    (Op::ImageDecoder, |b| {
        described(b, |b, _| {
            let format = attrs::ImageDecoder::of(b.node).pixel_format();
            let channels = if format == PixelFormat::Grayscale { 1 } else { 3 };
            Ok(vec![(DType::U8, vec![b.fresh_size(), b.fresh_size(), channels.into()])])
        })
    }),
    (Op::DequantizePacked, |b| {
        described(b, |b, _| {
            let attrs = attrs::DequantizePacked::of(b.node);
            let shape = fixed_dims(attrs.shape()?);
            Ok(vec![(attrs.output_dtype()?, shape)])
        })
    }),
];

type Types = Vec<(DType, Vec<Dim>)>;

fn described(b: &mut Lowering, types: fn(&mut Lowering, &Val) -> Result<Types>) -> Result<Outputs> {
    b.cannot_run(b.node.op.name())?;
    let types = types(b, &b.input(0)?)?;
    Ok(types.iter().map(|(dtype, shape)| b.declare(*dtype, shape)).collect())
}

fn with_last(x: &Val, size: Dim) -> Vec<Dim> {
    replaced(&x.shape, x.rank().saturating_sub(1), size)
}
