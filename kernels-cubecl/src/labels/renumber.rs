use cubecl::{ir::IntKind, prelude::*};

use crate::{
    DeviceArray, Error, Result, Table,
    memory::{
        U32,
        table::{Records, id_at, id_words, record_of},
    },
    walk::{items, spread},
};

/// Carries the ignored id of some labels over to the objects that were numbered in them. A number
/// that would equal that id, and each after it, moves up by one.
#[derive(Clone, Debug)]
pub struct Renumber(Records);

impl Renumber {
    /// `ignored` has each sample's ignored id, if it has one. That is never 0.
    pub fn new(table: &Table, ignored: &[Option<i64>]) -> Self {
        Self(table.records(ignored, |&id| id_words(id)))
    }

    /// The `numbers` as `i64`, with the ignored id wherever `labels` have it.
    ///
    /// # Errors
    ///
    /// Unless `numbers` is `u32` in the shape of `labels`, with as many samples as there are
    /// ignored ids.
    pub fn launch(&self, numbers: &DeviceArray, labels: &DeviceArray) -> Result<DeviceArray> {
        if (numbers.element(), numbers.shape()) != (U32, labels.shape()) {
            return Err(Error::Mismatch(format!("{numbers:?} does not number {labels:?}")));
        }
        let (client, samples) = (numbers.client(), numbers.shape()[0]);
        labels.expect_on("renumbering", client)?;
        let (output, words) =
            (numbers.empty_of(ElemType::Int(IntKind::I64))?, self.0.arg(client, samples)?);
        let ((cubes, units), sample_len) =
            (spread(client, numbers.len()), numbers.len() / samples.max(1));
        // SAFETY: the three arrays have one shape, and each sample has a record.
        unsafe {
            renumber::launch_unchecked(
                client,
                cubes,
                units,
                numbers.arg(),
                labels.arg(),
                output.arg(),
                words,
                self.0.start,
                sample_len as u32,
                labels.element(),
            );
        }
        Ok(output)
    }
}

#[cube(launch_unchecked)]
fn renumber<T: Numeric>(
    numbers: &[u32],
    labels: &[T],
    output: &mut [i64],
    words: &[u32],
    records: u32,
    sample_len: u32,
    #[define(T)] _element: ElemType,
) {
    for at in items(numbers.len() as u32) {
        let record = record_of(words, records, at / sample_len);
        let mut number = numbers[at as usize] as i64;
        if record != 0 {
            let ignored = id_at(words, record);
            number += i64::cast_from(ignored > 0 && number >= ignored);
            number = select(labels[at as usize] == T::cast_from(ignored), ignored, number);
        }
        output[at as usize] = number;
    }
}
