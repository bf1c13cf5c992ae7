use serde_json::{Value, json};

use crate::{ArrayInfo, Axes, Block, DataType, axes::check_lengths};

/// What every format needs to know of an array.
#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub axes: Axes,
    pub shape: [usize; 4],
    pub data_type: DataType,
    pub fill: Vec<u8>,
}

impl Layout {
    pub fn new(axes: Axes, shape: [usize; 4], data_type: DataType) -> Self {
        Self { axes, shape, data_type, fill: vec![0; data_type.size()] }
    }

    pub fn of(info: &ArrayInfo) -> Self {
        Self { fill: info.fill.clone(), ..Self::new(info.axes, info.shape, info.data_type) }
    }

    pub fn bounds(&self) -> Block {
        Block::new([0; 4], self.shape)
    }

    /// Saturates at `usize::MAX`.
    pub fn bytes(&self) -> usize {
        self.bounds().voxels().saturating_mul(self.data_type.size())
    }

    /// The lengths of the axes that the array has.
    pub fn lengths(&self) -> Vec<usize> {
        self.axes.select(self.shape)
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

    /// The fill value as Zarr spells it.
    pub fn fill_value(&self) -> Value {
        let mut word = [0; 8];
        word[..self.fill.len()].copy_from_slice(&self.fill);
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
        Layout::of(self).fill_value()
    }

    /// The nodata, spelt as the [fill value](Self::fill_value) is.
    pub fn nodata_value(&self) -> Option<Value> {
        Some(Layout { fill: self.nodata.clone()?, ..Layout::of(self) }.fill_value())
    }
}

/// Whether `voxels` is `voxel` over and over.
pub(super) fn is_all(voxels: &[u8], voxel: &[u8]) -> bool {
    // Comparing the bytes with themselves, one voxel on, is a single `memcmp`.
    voxels.strip_prefix(voxel).is_some_and(|rest| voxels.starts_with(rest))
}
