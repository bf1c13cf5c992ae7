//! Short names for the types of elements.

use cubecl::ir::{ElemType, FloatKind, UIntKind};

pub(crate) const U8: ElemType = ElemType::UInt(UIntKind::U8);
pub(crate) const U32: ElemType = ElemType::UInt(UIntKind::U32);
pub(crate) const U64: ElemType = ElemType::UInt(UIntKind::U64);
pub(crate) const F32: ElemType = ElemType::Float(FloatKind::F32);
pub(crate) const F64: ElemType = ElemType::Float(FloatKind::F64);
