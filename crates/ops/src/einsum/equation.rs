//! Reading and writing equations.

use std::ops::Range;

use tensorscope_graph::Dim;

use crate::error::{OpError, Result, ensure, invalid};

const MAX_OPERANDS: usize = 4096;

/// A position in [`Equation::names`].
pub type Label = usize;

/// An equation with its ellipses expanded and its output made explicit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Equation {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    /// How each label is written; `None` for an axis of the ellipsis.
    pub names: Vec<Option<char>>,
}

/// The subscripts of one operand or of the result, as they are written.
struct Subscripts {
    /// The letters before the ellipsis, or all of them if there is none.
    leading: Vec<char>,
    /// The letters after the ellipsis, if there is one.
    trailing: Option<Vec<char>>,
}

impl Subscripts {
    fn parse(text: &str) -> Result<Subscripts> {
        let letters = |part: &str| {
            ensure!(!part.contains(['.', ',', '-', '>']), "'{text}' is no einsum term");
            Ok(part.chars().collect::<Vec<_>>())
        };
        Ok(match text.split_once("...") {
            Some((before, after)) => {
                Subscripts { leading: letters(before)?, trailing: Some(letters(after)?) }
            }
            None => Subscripts { leading: letters(text)?, trailing: None },
        })
    }

    fn has_ellipsis(&self) -> bool {
        self.trailing.is_some()
    }

    fn letters(&self) -> impl Iterator<Item = char> + '_ {
        self.leading.iter().chain(self.trailing.iter().flatten()).copied()
    }

    /// The label of each axis. `ellipsis` has those of the ellipsis, and the labels from its end
    /// on stand for the sorted letters of `alphabet`.
    fn labels(&self, alphabet: &[char], ellipsis: Range<Label>) -> Result<Vec<Label>> {
        let mut labels = Vec::new();
        for letter in self.letters() {
            let Ok(position) = alphabet.binary_search(&letter) else {
                return Err(invalid(format!("the output label '{letter}' is in no operand")));
            };
            labels.push(ellipsis.end + position);
        }
        let at = self.leading.len();
        labels.splice(at..at, ellipsis);
        Ok(labels)
    }
}

impl Equation {
    /// `ranks` are those of the operands. Any character but `.,->` and ASCII space is a label.
    pub fn parse(text: &str, ranks: &[usize]) -> Result<Equation> {
        let text: String = text.chars().filter(|c| !c.is_ascii_whitespace()).collect();
        let (left, right) =
            text.split_once("->").map_or((text.as_str(), None), |(l, r)| (l, Some(r)));
        let terms = left.split(',').map(Subscripts::parse).collect::<Result<Vec<_>>>()?;
        ensure!(
            terms.len() == ranks.len(),
            "its equation has {} terms for {} operands",
            terms.len(),
            ranks.len()
        );
        ensure!(
            terms.len() <= MAX_OPERANDS,
            "it has more than the limit of {MAX_OPERANDS} operands"
        );
        let mut ellipses = Vec::with_capacity(terms.len());
        for (position, (term, &rank)) in terms.iter().zip(ranks).enumerate() {
            let count = term.letters().count();
            let suits = count == rank || count < rank && term.has_ellipsis();
            ensure!(suits, "operand {position} has rank {rank}, but its term has {count} labels");
            ellipses.push(rank - count);
        }
        let hidden = ellipses.iter().copied().max().unwrap_or(0);
        let mut letters: Vec<char> = terms.iter().flat_map(Subscripts::letters).collect();
        letters.sort_unstable();
        let used_once =
            letters.chunk_by(|a, b| a == b).filter(|run| run.len() == 1).map(|run| run[0]);
        let output = match right {
            Some(text) => Subscripts::parse(text)?,
            None => Subscripts { leading: Vec::new(), trailing: Some(used_once.collect()) },
        };
        letters.dedup();

        let mut inputs = Vec::with_capacity(terms.len());
        for (term, ellipsis) in terms.iter().zip(ellipses) {
            inputs.push(term.labels(&letters, hidden - ellipsis..hidden)?);
        }
        let first_kept = if output.has_ellipsis() { 0 } else { hidden };
        let output = output.labels(&letters, first_kept..hidden)?;
        let mut sorted = output.clone();
        sorted.sort_unstable();
        ensure!(sorted.windows(2).all(|pair| pair[0] != pair[1]), "its output repeats a label");
        let names =
            std::iter::repeat_n(None, hidden).chain(letters.iter().copied().map(Some)).collect();
        Ok(Equation { inputs, output, names })
    }

    /// The extent of each label. An extent of 1 broadcasts.
    pub fn sizes(&self, shapes: &[&[Dim]]) -> Result<Vec<Dim>> {
        let mut sizes = vec![Dim::ONE; self.names.len()];
        for (&label, size) in
            self.inputs.iter().zip(shapes).flat_map(|(term, shape)| term.iter().zip(*shape))
        {
            sizes[label] = sizes[label].broadcast(size).ok_or_else(|| OpError::Conflict {
                what: self.names[label].map_or("the sizes under the ellipsis".to_owned(), |name| {
                    format!("the sizes of label '{name}'")
                }),
                left: sizes[label].to_string(),
                right: size.to_string(),
            })?;
        }
        Ok(sizes)
    }

    /// An equation in the letters that ONNX allows; `None` if there are too few of them.
    pub fn spell(inputs: &[&[Label]], output: &[Label]) -> Option<String> {
        let mut seen: Vec<Label> = Vec::new();
        let mut term = |labels: &[Label]| {
            let mut letter = |label: &Label| {
                if !seen.contains(label) {
                    seen.push(*label);
                }
                ('a'..='z').chain('A'..='Z').nth(seen.iter().position(|other| other == label)?)
            };
            labels.iter().map(&mut letter).collect::<Option<String>>()
        };
        let inputs = inputs.iter().map(|labels| term(labels)).collect::<Option<Vec<_>>>()?;
        Some(format!("{}->{}", inputs.join(","), term(output)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn explicit(text: &str, ranks: &[usize]) -> String {
        let equation = Equation::parse(text, ranks).unwrap();
        let inputs: Vec<&[Label]> = equation.inputs.iter().map(Vec::as_slice).collect();
        Equation::spell(&inputs, &equation.output).unwrap()
    }

    #[test]
    fn an_implicit_output_is_the_sorted_unrepeated_labels() {
        assert_eq!(explicit("kj, ji", &[2, 2]), "ab,bc->ca");
        assert_eq!(explicit("ii", &[2]), "aa->");
    }

    #[test]
    fn ellipses_align_at_the_right() {
        assert_eq!(explicit("...αβ,...βγ->...αγ", &[4, 3]), "abcd,bde->abce");
    }

    #[test]
    fn faults_are_named() {
        let fault = |text, ranks| Equation::parse(text, ranks).unwrap_err().to_string();
        assert_eq!(fault("ab->c", &[2]), "the output label 'c' is in no operand");
        assert_eq!(fault("ab->a", &[3]), "operand 0 has rank 3, but its term has 2 labels");
    }
}
