use std::fmt;

/// A Rust type that voxels are stored as.
pub trait Element: bytemuck::Pod + Send + Sync {
    /// The matching run-time type.
    const DATA_TYPE: DataType;
}

macro_rules! data_types {
    ($($variant:ident $name:literal $kind:literal $size:literal $($rust:ty)?;)*) => {
        /// The type of a voxel.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum DataType {
            $(#[doc = concat!("NumPy's `", $name, "`.")] $variant,)*
        }

        impl DataType {
            /// Every type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that NumPy and Zarr v3 use.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Bytes per voxel.
            pub const fn size(self) -> usize {
                match self { $(Self::$variant => $size,)* }
            }

            /// NumPy's letter for the kind of number.
            const fn kind(self) -> char {
                match self { $(Self::$variant => $kind,)* }
            }
        }

        $($(impl Element for $rust { const DATA_TYPE: DataType = DataType::$variant; })?)*
    };
}

data_types! {
    Bool "bool" 'b' 1;
    U8 "uint8" 'u' 1 u8;
    U16 "uint16" 'u' 2 u16;
    U32 "uint32" 'u' 4 u32;
    U64 "uint64" 'u' 8 u64;
    I8 "int8" 'i' 1 i8;
    I16 "int16" 'i' 2 i16;
    I32 "int32" 'i' 4 i32;
    I64 "int64" 'i' 8 i64;
    F16 "float16" 'f' 2 half::f16;
    F32 "float32" 'f' 4 f32;
    F64 "float64" 'f' 8 f64;
}

impl DataType {
    /// Whether this is a floating-point type.
    pub const fn is_float(self) -> bool {
        self.kind() == 'f'
    }

    /// NumPy's code without its byte order, such as `u2`.
    pub(crate) fn numpy_code(self) -> String {
        format!("{}{}", self.kind(), self.size())
    }

    /// Reads a name such as `uint16`, or a NumPy code such as `<u2`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let code = text.trim_start_matches(['<', '>', '|', '=']);
        let found = Self::ALL.iter().find(|it| it.name() == text || it.numpy_code() == code);
        found.copied().ok_or_else(|| format!("the data type {text} is not supported"))
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
