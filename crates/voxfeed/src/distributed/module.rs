//! The collectives on a Burn module: its weights, and its gradients.

use std::vec;

use burn::{
    module::{Module, ModuleVisitor, Param},
    optim::GradientsParams,
    store::{ModuleRecord, RecordError},
    tensor::{Bytes, Tensor},
};

use super::{ProcessGroup, buckets::Entry};
use crate::{ErrorKind, Result};

impl ProcessGroup {
    /// `model` with rank 0's weights, running statistics and parameter ids.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures), or this rank's model has other layers or shapes.
    pub fn broadcast<M: Module>(&self, model: M) -> Result<M> {
        if self.shard().world() == 1 {
            return Ok(model);
        }
        let failure = |cause: RecordError| {
            let error = voxfeed_io::Error::caused_by(ErrorKind::InvalidInput, cause);
            self.fail(error.context("cannot share rank 0's model"))
        };
        // A batch norm keeps its latest statistics aside, and would later put them over rank 0's.
        // `valid` makes it apply them now.
        drop(model.valid());
        let bytes = match self.is_first() {
            true => model.clone().into_record().into_bytes().map_err(failure)?.to_vec(),
            false => Vec::new(),
        };
        let bytes = Bytes::from_bytes_vec(self.broadcast_bytes(bytes)?);
        ModuleRecord::from_bytes(bytes).and_then(|it| model.try_load_record(it)).map_err(failure)
    }

    /// The gradients of the mean loss over all ranks' samples, given the `gradients` of the mean loss
    /// over this rank's `samples`. All ranks get the same bits.
    ///
    /// A rank without a batch gives `GradientsParams::new()` and 0 samples. A gradient that a rank
    /// lacks counts as zeros there, and one that all ranks lack stays absent.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures), the ranks' models differ in their shapes or types,
    /// or the model is not on the group's GPU.
    pub fn average_gradients(
        &self,
        model: &impl Module,
        gradients: GradientsParams,
        samples: usize,
    ) -> Result<GradientsParams> {
        if self.shard().world() == 1 && samples > 0 {
            return Ok(gradients);
        }
        let mut taking = Take { gradients, entries: Vec::new() };
        model.visit(&mut taking);
        let Take { gradients, mut entries } = taking;
        if !gradients.is_empty() {
            let reason =
                format!("{} gradients belong to no parameter of the model", gradients.len());
            return Err(self.fail(voxfeed_io::Error::invalid_input(reason)));
        }
        self.average_entries("average_gradients", &mut entries, samples)?;
        let mut returning = Return { gradients, entries: entries.into_iter() };
        model.visit(&mut returning);
        Ok(returning.gradients)
    }
}

/// Moves gradients into entries in the order of the parameters, since their ids may differ by rank.
struct Take {
    gradients: GradientsParams,
    entries: Vec<Entry>,
}

impl ModuleVisitor for Take {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        self.entries.push(Entry::new(&param.val(), self.gradients.remove(param.id)));
    }
}

/// Undoes [`Take`].
struct Return {
    gradients: GradientsParams,
    entries: vec::IntoIter<Entry>,
}

impl ModuleVisitor for Return {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        if let Some(gradient) = self.entries.next().and_then(Entry::into_tensor::<D>) {
            self.gradients.register(param.id, gradient);
        }
    }
}
