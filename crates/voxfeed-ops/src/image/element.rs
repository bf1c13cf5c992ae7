//! The types of voxels as kernels take them.

use cubecl::ir::{ElemType, FloatKind, IntKind, UIntKind};
use voxfeed_io::DataType;

use crate::Result;

/// A stored `voxel` as kernels take a value of any type: an integer itself, or the bits of an
/// `f64`.
pub(crate) fn word_of(data_type: DataType, voxel: &[u8]) -> i64 {
    if data_type.is_float() {
        data_type.float_of(voxel).to_bits().cast_signed()
    } else {
        data_type.integer_of(voxel)
    }
}

pub(crate) fn element_type(data_type: DataType) -> Result<ElemType> {
    Ok(match data_type {
        DataType::Bool | DataType::U8 => ElemType::UInt(UIntKind::U8),
        DataType::U16 => ElemType::UInt(UIntKind::U16),
        DataType::U32 => ElemType::UInt(UIntKind::U32),
        DataType::U64 => ElemType::UInt(UIntKind::U64),
        DataType::I8 => ElemType::Int(IntKind::I8),
        DataType::I16 => ElemType::Int(IntKind::I16),
        DataType::I32 => ElemType::Int(IntKind::I32),
        DataType::I64 => ElemType::Int(IntKind::I64),
        DataType::F16 => ElemType::Float(FloatKind::F16),
        DataType::F32 => ElemType::Float(FloatKind::F32),
        DataType::F64 => ElemType::Float(FloatKind::F64),
        other => {
            let reason = format!("kernels do not take {other}");
            return Err(voxfeed_kernels::Error::Unsupported(reason).into());
        }
    })
}
