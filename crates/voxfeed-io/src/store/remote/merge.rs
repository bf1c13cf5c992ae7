//! Ranges of one file that are asked for at the same time, and lie close together, share a request.

use std::ops::Range;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::response::Response;
use crate::{Result, store::FilePart};

/// Unneeded bytes cost less than another request, up to about this many.
const MAX_GAP_BYTES: u64 = 32 << 10;
/// Beyond this, several connections are faster than one.
const MAX_MERGED_BYTES: u64 = 4 << 20;

/// A range, and who waits for it.
pub(super) type PendingRange = (Range<u64>, oneshot::Sender<Result<Response>>);

/// One request, and the ranges that it serves.
pub(super) struct Merged {
    pub range: Range<u64>,
    pending: Vec<PendingRange>,
}

pub(super) fn merge(mut pending: Vec<PendingRange>) -> Vec<Merged> {
    pending.sort_by_key(|(range, _)| range.start);
    let mut requests: Vec<Merged> = Vec::new();
    for (range, reply) in pending {
        match requests.last_mut() {
            Some(last) if last.reaches(&range) => {
                last.range.end = last.range.end.max(range.end);
                last.pending.push((range, reply));
            }
            _ => requests.push(Merged { range: range.clone(), pending: vec![(range, reply)] }),
        }
    }
    requests
}

impl Merged {
    fn reaches(&self, next: &Range<u64>) -> bool {
        next.start.saturating_sub(self.range.end) <= MAX_GAP_BYTES
            && next.end.max(self.range.end) - self.range.start <= MAX_MERGED_BYTES
    }

    /// Gives each range its share of the response, which is short if the file ends first.
    pub fn deliver(self, response: &Result<Response>) {
        for (range, reply) in self.pending {
            let share = |part: FilePart| {
                if range == self.range {
                    return part;
                }
                let at = |offset: u64| part.bytes.len().min((offset - self.range.start) as usize);
                // A slice would keep the whole response alive, unseen by the caches' budgets.
                let bytes = Bytes::copy_from_slice(&part.bytes[at(range.start)..at(range.end)]);
                FilePart { bytes, ..part }
            };
            // It is no error if nobody waits any more.
            let _ =
                reply.send(response.clone().map(|it| Response { part: it.part.map(share), ..it }));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(ranges: &[Range<u64>]) -> Vec<(u64, u64)> {
        let pending = ranges.iter().map(|range| (range.clone(), oneshot::channel().0));
        merge(pending.collect()).iter().map(|it| (it.range.start, it.range.end)).collect()
    }

    #[test]
    fn the_gap_and_the_total_are_bounded() {
        let (gap, most) = (MAX_GAP_BYTES, MAX_MERGED_BYTES);
        assert_eq!(merged(&[20..30, 0..50, 5..10]), [(0, 50)]);
        assert_eq!(merged(&[0..1, gap + 1..gap + 2]), [(0, gap + 2)]);
        assert_eq!(merged(&[0..1, gap + 2..gap + 3]), [(0, 1), (gap + 2, gap + 3)]);
        assert_eq!(merged(&[0..9, 9..most, most..most + 1]), [(0, most), (most, most + 1)]);
    }

    #[test]
    fn shares_are_cut_where_the_file_ends() {
        let ask = |range| {
            let (reply, answer) = oneshot::channel();
            ((range, reply), answer)
        };
        let (pending, answers): (_, Vec<_>) = [2..4, 5..9, 9..12].map(ask).into_iter().unzip();
        let part = FilePart { bytes: Bytes::from_static(b"23456"), file_len: 7 };
        merge(pending).remove(0).deliver(&Ok(Response { part: Some(part), stamp: None }));
        let shares =
            answers.into_iter().map(|mut it| it.try_recv().unwrap().unwrap().part.unwrap());
        assert_eq!(shares.map(|part| part.bytes).collect::<Vec<_>>(), ["23", "56", ""]);
    }
}
