//! The types of elements.

use cubecl::ir::{ElemType, FloatKind, UIntKind};

use crate::{Error, Result};

pub(crate) const U8: ElemType = ElemType::UInt(UIntKind::U8);
pub(crate) const U32: ElemType = ElemType::UInt(UIntKind::U32);
pub(crate) const U64: ElemType = ElemType::UInt(UIntKind::U64);
pub(crate) const F16: ElemType = ElemType::Float(FloatKind::F16);
pub(crate) const BF16: ElemType = ElemType::Float(FloatKind::BF16);
pub(crate) const F32: ElemType = ElemType::Float(FloatKind::F32);
pub(crate) const F64: ElemType = ElemType::Float(FloatKind::F64);

/// Refuses the types that CubeCL packs, or gives another size on the device than on the host.
pub(crate) fn expect_supported(element: ElemType) -> Result<()> {
    match element {
        ElemType::Int(_) | ElemType::UInt(_) | F16 | BF16 | F32 | F64 => Ok(()),
        found => Err(Error::WrongType { kernel: "voxfeed", found }),
    }
}
