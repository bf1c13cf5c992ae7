use cubecl::{prelude::*, std::FastDivmod};

use crate::{
    DeviceArray, Error, Result, Table,
    memory::{
        U8,
        table::{self, Records, id_words, record_of},
    },
    walk::{Access, Walk, WalkPlan, vector_size},
};

/// Turns ids into other ids, or into a mask for each group of them.
#[derive(Clone, Debug)]
pub struct Lookup {
    /// Where each group's pairs start, where the last ends, and then the pairs.
    records: Records,
    groups: usize,
    keeps_others: bool,
}

impl Lookup {
    /// A lookup for arrays of `element` that turns the first id of each pair into the second, in
    /// each sample whose entry in `fires` is `Some`.
    ///
    /// # Errors
    ///
    /// If `element` cannot hold a new id.
    pub fn replacing(
        table: &Table,
        element: ElemType,
        fires: &[Option<()>],
        pairs: &[[i64; 2]],
    ) -> Result<Self> {
        if let Some([_, id]) = pairs.iter().find(|[_, id]| !fits(*id, element)) {
            return Err(Error::Mismatch(format!("an array of {element} cannot hold {id}")));
        }
        Ok(Self::new(table, element, fires, &[pairs.into()], true))
    }

    /// A lookup for arrays of `element` that turns each channel into a `u8` channel for each of
    /// `groups`, which is 1 on that group's ids.
    pub fn grouping(table: &Table, element: ElemType, samples: usize, groups: &[Vec<i64>]) -> Self {
        let groups = groups.iter().map(|ids| ids.iter().map(|&id| [id, 1]).collect());
        Self::new(table, element, &vec![Some(()); samples], &Vec::from_iter(groups), false)
    }

    fn new(
        table: &Table,
        element: ElemType,
        fires: &[Option<()>],
        groups: &[Vec<[i64; 2]>],
        keeps_others: bool,
    ) -> Self {
        let records = table.records(fires, |()| {
            let mut words = vec![0; groups.len() + 1];
            words[0] = words.len() as u32;
            for (number, pairs) in groups.iter().enumerate() {
                // An id that the type cannot hold would wrap around to one that it can.
                let ids = pairs.iter().filter(|[id, _]| fits(*id, element)).flatten();
                words.extend(ids.flat_map(|&id| id_words(id)));
                words[number + 1] = words.len() as u32;
            }
            words
        });
        Self { records, groups: groups.len(), keeps_others }
    }

    /// Looks up each of `ids`, which have the type that the lookup was made for.
    ///
    /// # Errors
    ///
    /// If the lookup was made for another number of samples.
    pub fn launch(&self, ids: &DeviceArray) -> Result<DeviceArray> {
        let (client, [samples, channels, depth, height, width]) = (ids.client(), ids.shape());
        let element = if self.keeps_others { ids.element() } else { U8 };
        let shape = [samples, channels.saturating_mul(self.groups), depth, height, width];
        let (output, len) = (DeviceArray::empty(client, element, shape)?, depth * height * width);
        let words = self.records.arg(client, samples)?;
        if output.is_empty() {
            return Ok(output);
        }
        let lanes = vector_size(client, len);
        let walk = WalkPlan::new(client, Access::Stream, output.channels(), len / lanes);
        // SAFETY: the walk covers `output`, whose every row stems from one of `ids`. A record's
        // first words are offsets within it.
        unsafe {
            look_up::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                ids.arg(),
                output.arg(),
                words,
                self.records.start,
                self.groups as u32,
                channels as u32,
                (len / lanes) as u32,
                walk.arg(),
                self.keeps_others,
                [ids.element(), element],
            );
        }
        Ok(output)
    }
}

fn fits(id: i64, element: ElemType) -> bool {
    let (id, bits) = (i128::from(id), 8 * element.size());
    match element {
        ElemType::Int(_) => (-1 << (bits - 1)..1 << (bits - 1)).contains(&id),
        ElemType::UInt(_) => (0..1 << bits).contains(&id),
        _ => id.abs() <= 1 << f32::MANTISSA_DIGITS,
    }
}

#[cube]
fn id_at<T: Numeric, N: Size>(words: &[u32], at: usize) -> Vector<T, N> {
    Vector::new(T::cast_from(table::id_at(words, at)))
}

#[cube(launch_unchecked)]
fn look_up<I: Numeric, O: Numeric, N: Size>(
    ids: &[Vector<I, N>],
    output: &mut [Vector<O, N>],
    words: &[u32],
    records: u32,
    groups: FastDivmod<u32>,
    channels: FastDivmod<u32>,
    columns: u32,
    walk: Walk,
    #[comptime] keeps_others: bool,
    #[define(I, O)] _elements: [ElemType; 2],
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let (row, group) = groups.div_mod(run.row);
        let record = record_of(words, records, channels.div(row));
        let mut first = 0usize;
        let mut end = 0usize;
        if record != 0 {
            first = record + words[record + group as usize] as usize;
            end = record + words[record + group as usize + 1] as usize;
        }
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let id = ids[(row * columns + column) as usize];
            let mut result = Vector::<O, N>::new(O::from_int(0));
            if keeps_others {
                result = Vector::cast_from(id);
            }
            for pair in range_stepped(first, end, 4usize) {
                let is_match = id.equal(&id_at::<I, N>(words, pair));
                result = select_many(is_match, id_at::<O, N>(words, pair + 2), result);
            }
            output[(run.offset + column) as usize] = result;
        }
    }
}
