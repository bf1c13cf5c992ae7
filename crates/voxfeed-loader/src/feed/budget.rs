//! Bounds the bytes of the batches that an iterator has under way or ready.

use std::sync::Arc;

use futures::channel::oneshot;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const UNIT_BYTES: usize = 1 << 10;

pub(crate) struct Budget {
    room: Arc<Semaphore>,
    units: u32,
    last: Option<oneshot::Receiver<()>>,
}

/// A batch's place in the line for room. Batches are served strictly in order: if a later one took
/// the room, the one that the consumer waits for would never get any.
pub(crate) struct Reservation {
    room: Arc<Semaphore>,
    units: u32,
    earlier: Option<oneshot::Receiver<()>>,
    /// Dropping this sender lets the next batch go.
    turn: Option<oneshot::Sender<()>>,
    pub granted: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(bytes: usize) -> Self {
        let units = u32::try_from(bytes / UNIT_BYTES).unwrap_or(u32::MAX).max(1);
        Self { room: Arc::new(Semaphore::new(units as usize)), units, last: None }
    }

    pub fn reservation(&mut self) -> Reservation {
        let (turn, next) = oneshot::channel();
        let (room, earlier) = (Arc::clone(&self.room), self.last.replace(next));
        Reservation { room, units: self.units, earlier, turn: Some(turn), granted: None }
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
        self.granted = Arc::clone(&self.room).acquire_many_owned(units).await.ok();
    }
}
