//! Collectives on host memory, through MPI.

use std::{mem, sync::Arc, time::Duration};

use burn::tensor::{DType, Element, Tensor, TensorData};
use mpi::{
    Threading,
    collective::SystemOperation,
    environment::Universe,
    topology::SimpleCommunicator,
    traits::{Communicator, CommunicatorCollectives, Equivalence, Root},
};
use voxfeed_io::{Error, ErrorKind, Result};

use super::{Backend, Offer, worker::Worker};
use crate::{Shard, distributed::control::Health};

/// MPI counts elements in an `i32`.
const MAX_COUNT: usize = 1 << 30;
const FINALIZE_PATIENCE: Duration = Duration::from_secs(30);

pub fn offer(shard: Shard) -> Offer {
    let connect = move |_, health: Arc<Health>| {
        let session_health = Arc::clone(&health);
        let worker =
            Worker::start(Arc::clone(&health), move || Session::open(shard, session_health))?;
        Ok(Box::new(Mpi { worker, health }) as Box<dyn Backend>)
    };
    Offer { name: "the CPU, with MPI", key: Vec::new(), connect: Box::new(connect) }
}

struct Mpi {
    worker: Worker<Session>,
    health: Arc<Health>,
}

impl Mpi {
    fn sum_values<T: Equivalence + Clone + Send + 'static>(&self, own: Vec<T>) -> Result<Vec<T>> {
        self.worker.run(move |session| {
            let mut sums = own.clone();
            for (own, sums) in own.chunks(MAX_COUNT).zip(sums.chunks_mut(MAX_COUNT)) {
                session.world.all_reduce_into(own, sums, SystemOperation::sum());
            }
            Ok(sums)
        })
    }

    fn sum_tensor<T: Element + Equivalence>(&self, tensor: Tensor<1>) -> Result<Tensor<1>> {
        let (device, dtype, shape) = (tensor.device(), tensor.dtype(), tensor.shape());
        let data = tensor.try_into_data().map_err(|it| Error::caused_by(ErrorKind::Device, it))?;
        let own = data.try_into_vec::<T>().map_err(|it| Error::caused_by(ErrorKind::Device, it))?;
        Ok(Tensor::from_data(TensorData::new(self.sum_values(own)?, shape), (&device, dtype)))
    }
}

impl Backend for Mpi {
    fn sum(&self, values: Vec<f64>) -> Result<Vec<f64>> {
        self.sum_values(values)
    }

    fn sum_tensors(&self, tensors: Vec<Tensor<1>>) -> Result<Vec<Tensor<1>>> {
        let sum = |tensor: Tensor<1>| match tensor.dtype() {
            DType::F64 => self.sum_tensor::<f64>(tensor),
            _ => self.sum_tensor::<f32>(tensor),
        };
        tensors.into_iter().map(sum).collect()
    }

    fn broadcast(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.worker.run(move |session| {
            let first = session.world.process_at_rank(0);
            bytes.chunks_mut(MAX_COUNT).for_each(|chunk| first.broadcast_into(chunk));
            Ok(bytes)
        })
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        // MPI cannot be called back from a collective that a rank has abandoned.
        let has_failed = self.health.check().is_err();
        self.worker.close(if has_failed { Duration::ZERO } else { FINALIZE_PATIENCE });
    }
}

struct Session {
    world: SimpleCommunicator,
    /// Dropping this finalizes MPI.
    universe: Option<Universe>,
    health: Arc<Health>,
}

impl Session {
    fn open(shard: Shard, health: Arc<Health>) -> Result<Self> {
        // Funneled means that the process has many threads, of which only this one calls MPI.
        let (universe, _) =
            mpi::initialize_with_threading(Threading::Funneled).ok_or_else(|| {
                Error::unsupported("MPI starts only once in a process, and has been started before")
            })?;
        let world = universe.world();
        let (rank, size) = (world.rank(), world.size());
        if [rank, size] != [shard.rank(), shard.world()].map(u32::cast_signed) {
            return Err(Error::invalid_input(format!(
                "the environment says rank {} of {}, but MPI says rank {rank} of {size}; start the ranks \
                 with the `mpirun` of the MPI that this program was built with, or `srun --mpi=pmix`",
                shard.rank(),
                shard.world()
            )));
        }
        Ok(Self { world, universe: Some(universe), health })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Finalizing waits for all ranks.
        if self.health.check().is_err() {
            mem::forget(self.universe.take());
        }
    }
}
