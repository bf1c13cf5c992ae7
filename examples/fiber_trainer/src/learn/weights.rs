//! A network's parameters as a plain list, so that moments and averages are lists of the same kind.

use anyhow::Result;
use burn::{
    module::{Module, Param, ParamId},
    prelude::*,
    store::ModuleRecord,
    tensor::Bytes,
};

/// Each layer's matrix, and then its row of biases.
#[derive(Clone)]
pub struct Weights(pub Vec<Tensor<2>>);

impl Weights {
    pub fn zeros_like(&self) -> Self {
        Self(self.0.iter().map(Tensor::zeros_like).collect())
    }

    /// The weights as a Burn record. Equal weights give equal bytes.
    pub fn to_bytes(&self) -> Result<Bytes> {
        Ok(self.module().into_record().into_bytes()?)
    }

    /// Weights of the same shapes, on the same device.
    pub fn like(&self, bytes: Vec<u8>) -> Result<Self> {
        let record = ModuleRecord::from_bytes(Bytes::from_bytes_vec(bytes))?;
        Ok(Self(self.module().try_load_record(record)?.iter().map(Param::val).collect()))
    }

    fn module(&self) -> Vec<Param<Tensor<2>>> {
        let param = |(id, tensor): (u64, _)| Param::initialized(ParamId::from(id), tensor);
        (0..).zip(self.0.iter().cloned()).map(param).collect()
    }
}
