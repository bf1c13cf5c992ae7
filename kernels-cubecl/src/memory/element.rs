//! The types of elements.

use cubecl::{
    ir::{ElemType, FloatKind, UIntKind},
    prelude::Client,
};

use crate::{Error, Result, walk::is_cpu};

pub(crate) const U8: ElemType = ElemType::UInt(UIntKind::U8);
pub(crate) const U32: ElemType = ElemType::UInt(UIntKind::U32);
pub(crate) const U64: ElemType = ElemType::UInt(UIntKind::U64);
pub(crate) const F16: ElemType = ElemType::Float(FloatKind::F16);
pub(crate) const BF16: ElemType = ElemType::Float(FloatKind::BF16);
pub(crate) const F32: ElemType = ElemType::Float(FloatKind::F32);
pub(crate) const F64: ElemType = ElemType::Float(FloatKind::F64);

/// Refuses the types that CubeCL packs, gives another size on the device than on the host, or cannot
/// convert on this machine.
pub(crate) fn expect_supported(client: &Client, element: ElemType) -> Result<()> {
    match element {
        F16 if is_cpu(client) && !cpu_converts_f16() => Err(Error::Unsupported(
            "float16 on the CPU needs a processor with F16C, or the libgcc of GCC 12 or later"
                .into(),
        )),
        ElemType::Int(_) | ElemType::UInt(_) | F16 | BF16 | F32 | F64 => Ok(()),
        found => Err(Error::WrongType { kernel: "voxfeed", found }),
    }
}

/// Without the instructions, LLVM calls libgcc. CubeCL silently skips a kernel that fails to link.
fn cpu_converts_f16() -> bool {
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    if !is_x86_feature_detected!("f16c") {
        // SAFETY: the name ends in a NUL, and the address is only compared.
        return !unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__extendhfsf2".as_ptr()) }.is_null();
    }
    true
}
