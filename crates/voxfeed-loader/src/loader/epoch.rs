use std::{
    collections::VecDeque,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

use futures::{FutureExt, Stream, channel::oneshot};
use tokio::task::AbortHandle;

use super::{lookahead::Lookahead, shared_state::SharedState};
use crate::{
    Error, Result,
    feed::{BatchRequest, Budget, Grant},
    lock,
    order::{Order, Portion, Schedule},
};

/// One pass over a dataset, in order. A batch that fails is an `Err`, and the next one follows it.
///
/// Dropping the iterator cancels the batches under way, and frees those that are ready.
pub struct Epoch<B> {
    /// A channel per batch keeps the order, whichever batch is finished first.
    pending: VecDeque<Pending<B>>,
    shared: SharedState<B>,
    order: Order,
    schedule: Schedule,
    budget: Budget,
    lookahead: Lookahead,
    portion: Portion,
    /// This and `consumed` count samples from the start of the portion.
    requested: u64,
    consumed: u64,
    /// When the consumer last took a batch, or asked for one.
    turned: Instant,
    is_consumer_waiting: bool,
    has_round_failed: bool,
}

struct Pending<B> {
    outcome: oneshot::Receiver<BatchResult<B>>,
    task: AbortHandle,
    samples: u64,
}

struct BatchResult<B> {
    batch: Result<Option<B>>,
    skipped: Vec<Error>,
    is_light: bool,
    _room: Grant,
}

impl<B: Send + 'static> Epoch<B> {
    pub(super) fn new(
        shared: SharedState<B>,
        order: Order,
        schedule: Schedule,
        portion: Portion,
    ) -> Self {
        shared.feed.engine.iter().for_each(|engine| engine.add_consumer());
        let mut epoch = Self {
            pending: VecDeque::new(),
            budget: Budget::new(shared.options.prefetch, shared.options.prefetch_bytes),
            lookahead: Lookahead::new(shared.feed.reader.decode_counts().decodes),
            shared,
            order,
            schedule,
            requested: 0,
            consumed: 0,
            portion,
            turned: Instant::now(),
            is_consumer_waiting: false,
            has_round_failed: false,
        };
        epoch.request_batches();
        epoch
    }

    /// How many samples the iterator has gone through, and how many it has in all.
    pub fn progress(&self) -> (u64, u64) {
        (self.consumed, self.portion.len())
    }

    /// How many batches are left, unless all samples of one are skipped.
    pub fn batches_left(&self) -> usize {
        (self.portion.len() - self.consumed).div_ceil(self.schedule.batch) as usize
    }

    /// The batch of the next round, in which each rank takes one. Unlike [`next`](Iterator::next),
    /// this never gets ahead of the other ranks.
    ///
    /// It is `Ok(None)` if all its samples were skipped. If the batch fails, this gives the error,
    /// and the next call ends that round with `Ok(None)`.
    pub fn next_round(&mut self) -> Option<Result<Option<B>>> {
        if mem::take(&mut self.has_round_failed) {
            self.note_consumed();
            return Some(Ok(None));
        }
        let round =
            futures_lite::future::block_on(std::future::poll_fn(|task| self.poll_round(task)));
        self.has_round_failed = matches!(round, Some(Err(_)));
        round
    }

    /// Turns the iterator into a stream of its batches, for async code on any executor.
    pub fn into_stream(self) -> BatchStream<B> {
        BatchStream(self)
    }

    /// The position in the epoch's order of the portion's sample `number`. Padding lies past the
    /// end.
    fn position_of(&self, number: u64) -> u64 {
        let number = self.portion.numbers.start + number;
        match number.checked_sub(self.portion.numbers.end) {
            Some(padding) => self.schedule.len + padding,
            None => self.schedule.position(number),
        }
    }

    fn request_batches(&mut self) {
        let wanted = self.shared.options.prefetch + self.lookahead.batches;
        (self.pending.len()..wanted).for_each(|_| self.request_batch());
    }

    fn request_batch(&mut self) {
        let numbers = self.requested..self.portion.len().min(self.requested + self.schedule.batch);
        if numbers.is_empty() {
            return;
        }
        let samples = numbers.end - numbers.start;
        self.requested = numbers.end;
        let mut request = BatchRequest {
            order: self.order,
            positions: numbers.map(|number| self.position_of(number)).collect(),
            reservation: self.budget.reservation(),
            is_ahead: self.pending.len() >= self.shared.options.prefetch,
            is_light: false,
            may_skip: self.shared.options.skip_failures > 0,
            valid_masks: self.shared.options.valid_masks,
            skipped: Vec::new(),
            statistics: Arc::clone(&self.shared.statistics),
        };
        let (source, (reply, outcome)) = (Arc::clone(&self.shared.feed.source), oneshot::channel());
        let task = self.shared.feed.reader.runtime().spawn(async move {
            let batch = source.produce(&mut request).await;
            let BatchRequest { skipped, is_light, mut reservation, .. } = request;
            let _room = mem::take(&mut reservation.granted);
            // This fails only if the consumer has gone.
            let _ = reply.send(BatchResult { batch, skipped, is_light, _room });
            // A batch that needed no room still keeps later ones behind earlier ones.
            reservation.reserve(0).await;
        });
        self.pending.push_back(Pending { outcome, task: task.abort_handle(), samples });
    }

    fn poll_batch(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<B>>> {
        loop {
            let Some(round) = ready!(self.poll_round(task)) else { return Poll::Ready(None) };
            if let Some(batch) = round.transpose() {
                return Poll::Ready(Some(batch));
            }
        }
    }

    fn poll_round(&mut self, task: &mut Context<'_>) -> Poll<Option<Result<Option<B>>>> {
        if !self.is_consumer_waiting {
            self.turn();
        }
        let Some(Pending { outcome, samples, .. }) = self.pending.front_mut() else {
            self.note_cursor(None);
            self.turn();
            return Poll::Ready(None);
        };
        let (outcome, samples) = (ready!(outcome.poll_unpin(task)), *samples);
        self.pending.pop_front();
        self.consumed += samples;
        let is_light = outcome.as_ref().is_ok_and(|it| it.is_light);
        self.lookahead.note(self.shared.feed.reader.decode_counts().decodes, is_light);
        let batch = outcome.map_err(|_| Error::Stopped).and_then(|it| self.accept(it, samples));
        self.request_batches();
        self.turn();
        Poll::Ready(Some(batch))
    }

    /// Counts a batch as consumed. One that failed is not, so that resuming tries it again.
    fn accept(&self, outcome: BatchResult<B>, samples: u64) -> Result<Option<B>> {
        let (batch, mut skipped) = (outcome.batch?, outcome.skipped);
        let mut statistics = lock(&self.shared.statistics);
        let allowed = self.shared.options.skip_failures - statistics.skipped;
        if skipped.len() as u64 > allowed {
            return Err(skipped.swap_remove(allowed as usize));
        }
        skipped.iter().for_each(|error| tracing::warn!("skipped {error}"));
        statistics.skipped += skipped.len() as u64;
        statistics.samples += samples - skipped.len() as u64;
        statistics.batches += u64::from(batch.is_some());
        self.note_consumed();
        Ok(batch)
    }

    fn note_consumed(&self) {
        self.note_cursor(self.schedule.cursor_after(self.portion.numbers.start + self.consumed));
    }

    /// Notes where to resume. `None` is the end of the epoch.
    fn note_cursor(&self, cursor: Option<u64>) {
        let (epoch, mut progress) = (self.order.epoch(), lock(&self.shared.progress));
        // A later iterator has the last word.
        if progress.consumed.0 == epoch {
            progress.consumed = cursor.map_or((epoch.wrapping_add(1), 0), |cursor| (epoch, cursor));
        }
    }

    /// Notes that the consumer turns from working to waiting, or back.
    fn turn(&mut self) {
        let since = mem::replace(&mut self.turned, Instant::now());
        let statistics = &mut *lock(&self.shared.statistics);
        *match self.is_consumer_waiting {
            true => &mut statistics.consumer_wait,
            false => &mut statistics.consumer_work,
        } += self.turned - since;
        self.is_consumer_waiting ^= true;
    }
}

impl<B: Send + 'static> Iterator for Epoch<B> {
    type Item = Result<B>;

    fn next(&mut self) -> Option<Result<B>> {
        futures_lite::future::block_on(std::future::poll_fn(|task| self.poll_batch(task)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let batches = self.batches_left();
        (if self.shared.options.skip_failures > 0 { 0 } else { batches }, Some(batches))
    }
}

impl<B> Drop for Epoch<B> {
    fn drop(&mut self) {
        self.pending.drain(..).for_each(|pending| pending.task.abort());
        self.shared.feed.engine.iter().for_each(|engine| engine.remove_consumer());
    }
}

/// An [`Epoch`] as a [`Stream`].
pub struct BatchStream<B>(Epoch<B>);

impl<B: Send + 'static> Stream for BatchStream<B> {
    type Item = Result<B>;

    fn poll_next(self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<Option<Result<B>>> {
        self.get_mut().0.poll_batch(task)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}
