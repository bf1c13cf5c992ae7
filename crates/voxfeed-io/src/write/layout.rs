use serde_json::{Value, json};

use crate::{ArrayInfo, Axes, Block, DataType, axes::check_lengths, note::Note};

/// What every format needs to know of an array.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub axes: Axes,
    pub shape: [usize; 4],
    pub data_type: DataType,
    pub fill: Vec<u8>,
    pub nodata: Option<Vec<u8>>,
    pub note: Note,
    /// More than one make an axis of their own, before all others.
    pub time_points: usize,
    pub time_step: Option<(f64, String)>,
    /// Whether a mask follows the channels as one more plane. Only a TIFF of one 2D image has that.
    pub has_mask: bool,
}

impl Layout {
    pub fn new(axes: Axes, shape: [usize; 4], data_type: DataType) -> Self {
        let (nodata, note, time_step, has_mask) = Default::default();
        let fill = vec![0; data_type.size()];
        Self { axes, shape, data_type, fill, nodata, note, time_points: 1, time_step, has_mask }
    }

    /// For one time point of the array's stored numbers.
    pub fn of(info: &ArrayInfo) -> Self {
        Self {
            fill: info.fill.clone(),
            nodata: info.nodata.clone(),
            note: Note::of(info),
            time_step: info.time_step.clone(),
            ..Self::new(info.axes, info.shape, info.data_type)
        }
    }

    /// All time points as one array, in which the channels of each follow those of the last.
    pub fn all_channels(&self) -> Block {
        let [channels, z, y, x] = self.shape;
        Block::new([0; 4], [channels.saturating_mul(self.time_points), z, y, x])
    }

    /// Drops the entries for the axes that the array lacks.
    pub fn select<T: Copy>(&self, time: T, czyx: [T; 4]) -> Vec<T> {
        (self.time_points > 1).then_some(time).into_iter().chain(self.axes.select(czyx)).collect()
    }

    pub fn letters(&self) -> Vec<char> {
        self.select('t', ['c', 'z', 'y', 'x'])
    }

    pub fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// Saturates at `usize::MAX`.
    pub fn bytes(&self) -> usize {
        self.all_channels().voxels().saturating_mul(self.data_type.size())
    }

    /// The lengths of the axes that the array has.
    pub fn lengths(&self) -> Vec<usize> {
        self.select(self.time_points, self.shape)
    }

    pub fn check(&self, max_bytes: usize) -> Result<(), String> {
        let Self { axes, shape, data_type, .. } = self;
        check_lengths(&shape.map(|length| length as u64))?;
        let lengths = self.lengths();
        if self.bytes() > max_bytes {
            let limit = max_bytes >> 40;
            return Err(format!(
                "{lengths:?} of {data_type} is larger than the limit of {limit} TiB"
            ));
        }
        let is_stray = |axis: usize| shape[axis] != 1 && !axes.select([0, 1, 2, 3]).contains(&axis);
        if (0..4).any(is_stray) {
            let letters = axes.letters();
            return Err(format!("the CZYX shape {shape:?} has an axis that {letters} lacks"));
        }
        Ok(())
    }

    /// `voxel` as Zarr spells it.
    pub fn spell(&self, voxel: &[u8]) -> Value {
        let mut word = [0; 8];
        word[..voxel.len()].copy_from_slice(voxel);
        let bits = u64::from_le_bytes(word);
        let float = |value: f64| match value {
            f64::INFINITY => json!("Infinity"),
            f64::NEG_INFINITY => json!("-Infinity"),
            _ if value.is_nan() => json!("NaN"),
            _ => json!(value),
        };
        match self.data_type {
            DataType::Bool => json!(bits != 0),
            DataType::U8 | DataType::U16 | DataType::U32 | DataType::U64 => json!(bits),
            DataType::I8 => json!(bits as i8),
            DataType::I16 => json!(bits as i16),
            DataType::I32 => json!(bits as i32),
            DataType::I64 => json!(bits as i64),
            DataType::F16 => float(half::f16::from_bits(bits as u16).into()),
            DataType::F32 => float(f32::from_bits(bits as u32).into()),
            DataType::F64 => float(f64::from_bits(bits)),
        }
    }
}

impl ArrayInfo {
    /// The fill value as Zarr spells it: a number, a boolean, `"NaN"`, `"Infinity"` or `"-Infinity"`.
    pub fn fill_value(&self) -> Value {
        Layout::of(self).spell(&self.fill)
    }

    /// The nodata, spelt as the [fill value](Self::fill_value) is.
    pub fn nodata_value(&self) -> Option<Value> {
        Some(Layout::of(self).spell(self.nodata.as_ref()?))
    }
}

/// Whether `voxels` is `voxel` over and over.
pub(crate) fn is_all(voxels: &[u8], voxel: &[u8]) -> bool {
    // Comparing the bytes with themselves, one voxel on, is a single `memcmp`.
    voxels.strip_prefix(voxel).is_some_and(|rest| voxels.starts_with(rest))
}
