//! Bounds the number and the bytes of the batches that an iterator has on the device.

use std::sync::Arc;

use futures::channel::oneshot;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT_BYTES: usize = 1 << 10;

/// A place among the batches and room for the bytes, until it is dropped.
pub(crate) type Grant = [Option<OwnedSemaphorePermit>; 2];

pub(crate) struct Budget {
    places: Arc<Semaphore>,
    room: Arc<Semaphore>,
    units: u32,
    last: Option<oneshot::Receiver<()>>,
}

/// A batch's place in the line for room. Batches are served strictly in order: if a later one took
/// the room, the one that the consumer waits for would never get any.
pub(crate) struct Reservation {
    places: Arc<Semaphore>,
    room: Arc<Semaphore>,
    units: u32,
    earlier: Option<oneshot::Receiver<()>>,
    /// Dropping this sender lets the next batch go.
    turn: Option<oneshot::Sender<()>>,
    pub granted: Grant,
}

impl Budget {
    pub fn new(batches: usize, bytes: usize) -> Self {
        let units = u32::try_from(bytes / UNIT_BYTES).unwrap_or(u32::MAX).max(1);
        let [places, room] = [batches, units as usize].map(|it| Arc::new(Semaphore::new(it)));
        Self { places, room, units, last: None }
    }

    pub fn reservation(&mut self) -> Reservation {
        let (turn, next) = oneshot::channel();
        Reservation {
            places: Arc::clone(&self.places),
            room: Arc::clone(&self.room),
            units: self.units,
            earlier: self.last.replace(next),
            turn: Some(turn),
            granted: Grant::default(),
        }
    }
}

impl Reservation {
    /// Waits for room, unless the batch has had its turn. A batch larger than the budget takes all
    /// of it.
    pub async fn reserve(&mut self, bytes: usize) {
        let Some(_turn) = self.turn.take() else { return };
        if let Some(earlier) = self.earlier.take() {
            let _ = earlier.await;
        }
        let units = bytes.div_ceil(UNIT_BYTES).min(self.units as usize) as u32;
        let place = Arc::clone(&self.places).acquire_owned().await.ok();
        self.granted = [place, Arc::clone(&self.room).acquire_many_owned(units).await.ok()];
    }
}
