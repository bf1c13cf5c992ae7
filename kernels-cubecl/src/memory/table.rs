//! The parameters of many launches, which reach the device in one upload.

use std::{
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result,
    memory::{Buffer, F32},
    walk::WIDEST_VECTOR,
};

/// Collects the per-sample parameters of many launches. The first launch uploads them all.
#[derive(Clone, Debug, Default)]
pub struct Table(Arc<Mutex<TableState>>);

#[derive(Debug, Default)]
struct TableState {
    contents: TableWords,
    uploaded: Option<Buffer>,
    /// The latest upload of this table, of those that it succeeds, or of those that succeed it.
    latest: Arc<Mutex<Option<(TableWords, Buffer)>>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct TableWords {
    words: Vec<u32>,
    /// The words that callers get as arrays, and so can write. An upload is reused only if these
    /// agree too, so that no kernel ever takes them for records.
    arrays: Vec<Range<usize>>,
}

/// One launch's parameters in a [`Table`]: a word for each sample, which says where its record
/// starts, or is 0 if it has none.
#[derive(Clone, Debug)]
pub(crate) struct Records {
    table: Table,
    pub start: u32,
    samples: usize,
}

impl Table {
    fn state(&self) -> MutexGuard<'_, TableState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An empty table for the next batch. If it ends up equal to the last that was uploaded, as it
    /// does with fixed parameters, it reuses that upload.
    #[must_use]
    pub fn successor(&self) -> Self {
        let latest = Arc::clone(&self.state().latest);
        Self(Arc::new(Mutex::new(TableState { latest, ..TableState::default() })))
    }

    /// Adds a `record` for each sample that has a draw. Neighbours that drew the same share one, so
    /// fixed parameters cost one record.
    pub(crate) fn records<D: PartialEq, R: IntoIterator<Item = u32>>(
        &self,
        draws: &[Option<D>],
        mut record: impl FnMut(&D) -> R,
    ) -> Records {
        let TableState { contents: TableWords { words, .. }, uploaded, .. } = &mut *self.state();
        let (start, mut latest) = (words.len(), (None, 0));
        words.resize(start + draws.len(), 0);
        for (sample, draw) in draws.iter().enumerate() {
            let Some(draw) = draw else { continue };
            if latest.0 != Some(draw) {
                latest = (Some(draw), words.len());
                words.extend(record(draw));
            }
            words[start + sample] = latest.1 as u32;
        }
        assert!(u32::try_from(words.len()).is_ok(), "parameters are indexed with 32 bits");
        *uploaded = None;
        Records { table: self.clone(), start: start as u32, samples: draws.len() }
    }

    /// Adds each sample's 64-bit random key, as two words.
    pub(crate) fn keys(&self, keys: &[u64]) -> Records {
        let keys: Vec<_> = keys.iter().map(Some).collect();
        self.records(&keys, |&&key| [key as u32, (key >> 32) as u32])
    }

    /// Adds an `f32` array that travels with the table's upload. The returned function gives that
    /// array on a device.
    ///
    /// # Errors
    ///
    /// If the number of `values` does not fit `shape`.
    pub fn array(
        &self,
        shape: [usize; 5],
        values: &[f32],
    ) -> Result<impl Fn(&Client) -> DeviceArray + use<>> {
        if values.len() != DeviceArray::checked_len(shape)? {
            return Err(Error::Mismatch(format!("{} values are not {shape:?}", values.len())));
        }
        let TableState { contents: TableWords { words, arrays }, uploaded, .. } =
            &mut *self.state();
        let (table, start) = (self.clone(), words.len().next_multiple_of(WIDEST_VECTOR));
        words.resize(start, 0);
        words.extend(values.iter().map(|value| value.to_bits()));
        arrays.push(start..words.len());
        *uploaded = None;
        Ok(move |client: &Client| {
            DeviceArray::within(client, &table.buffer(client), start * size_of::<u32>(), F32, shape)
        })
    }

    pub(crate) fn arg(&self, client: &Client) -> BufferArg {
        self.buffer(client).arg(size_of::<u32>())
    }

    fn buffer(&self, client: &Client) -> Buffer {
        let TableState { contents, uploaded, latest } = &mut *self.state();
        uploaded.take_if(|buffer| !buffer.is_on(client));
        let buffer = uploaded.get_or_insert_with(|| {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            latest.take_if(|(theirs, buffer)| theirs != contents || !buffer.is_on(client));
            // No buffer may be empty.
            let upload = || Buffer::upload(client, [&contents.words[..], &[0]].concat());
            latest.get_or_insert_with(|| (contents.clone(), upload())).1.clone()
        });
        buffer.clone()
    }
}

impl Records {
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Checks that a kernel which is given `table` finds a word for each of `samples`.
    pub fn check(&self, table: &Table, samples: usize) -> Result<()> {
        if !Arc::ptr_eq(&self.table.0, &table.0) {
            return Err(Error::Mismatch("one launch cannot use two tables".into()));
        }
        if self.samples != samples {
            let given = self.samples;
            return Err(Error::Mismatch(format!(
                "{given} sets of parameters for {samples} samples"
            )));
        }
        Ok(())
    }

    /// The table as a kernel's argument, if there are records for just so many samples.
    pub fn arg(&self, client: &Client, samples: usize) -> Result<BufferArg> {
        self.check(&self.table, samples)?;
        Ok(self.table.arg(client))
    }
}

/// `entry(axis, index)` for each index along z, then y, then x.
pub(crate) fn along_axes<T>(lengths: [usize; 3], entry: impl Fn(usize, usize) -> T) -> Vec<T> {
    let mut entries = Vec::with_capacity(lengths.iter().sum());
    for (axis, length) in lengths.into_iter().enumerate() {
        entries.extend((0..length).map(|index| entry(axis, index)));
    }
    entries
}

/// The word that holds `value` as `f32`.
pub(crate) fn word(value: f64) -> u32 {
    (value as f32).to_bits()
}

/// Where the record of `sample` starts, or 0 if it has none. `start` is that of its [`Records`].
#[cube]
pub(crate) fn record_of(words: &[u32], start: u32, sample: u32) -> usize {
    words[(start + sample) as usize] as usize
}

#[cube]
pub(crate) fn float_at(words: &[u32], at: usize) -> f32 {
    f32::reinterpret(words[at])
}

/// The two words that hold `id`.
pub(crate) fn id_words(id: i64) -> [u32; 2] {
    [id as u32, (id >> 32) as u32]
}

/// The id that [`id_words`] wrote at `at`.
#[cube]
pub(crate) fn id_at(words: &[u32], at: usize) -> i64 {
    // After `as i64`, CubeCL would still shift it right as an unsigned number.
    i64::reinterpret(words[at] as u64 | (words[at + 1] as u64) << 32)
}
