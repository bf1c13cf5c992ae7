//! Ranges of one file that are wanted at the same time, and lie close together, share a request.

use std::ops::Range;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Part, server::Stamped};

/// Unwanted bytes cost less than another request, up to about this many.
const MAX_GAP_BYTES: u64 = 32 << 10;
/// Beyond this, several connections are faster than one.
const MAX_MERGED_BYTES: u64 = 4 << 20;

/// A range, and who waits for it.
pub(super) type Want = (Range<u64>, oneshot::Sender<Stamped>);

/// One request, and the wants that it serves.
pub(super) struct Merged {
    pub range: Range<u64>,
    wants: Vec<Want>,
}

pub(super) fn merge(mut wants: Vec<Want>) -> Vec<Merged> {
    wants.sort_by_key(|(range, _)| range.start);
    let mut requests: Vec<Merged> = Vec::new();
    for (range, reply) in wants {
        match requests.last_mut() {
            Some(last) if last.reaches(&range) => {
                last.range.end = last.range.end.max(range.end);
                last.wants.push((range, reply));
            }
            _ => requests.push(Merged { range: range.clone(), wants: vec![(range, reply)] }),
        }
    }
    requests
}

impl Merged {
    fn reaches(&self, next: &Range<u64>) -> bool {
        next.start.saturating_sub(self.range.end) <= MAX_GAP_BYTES
            && next.end.max(self.range.end) - self.range.start <= MAX_MERGED_BYTES
    }

    /// Gives each want its share of the answer, which is short if the file ends first.
    pub fn deliver(self, answer: &Stamped) {
        for (range, reply) in self.wants {
            let share = |part: Part| {
                if range == self.range {
                    return part;
                }
                let at = |offset: u64| part.bytes.len().min((offset - self.range.start) as usize);
                // A slice would keep the whole answer alive, unseen by the caches' budgets.
                let bytes = Bytes::copy_from_slice(&part.bytes[at(range.start)..at(range.end)]);
                Part { bytes, ..part }
            };
            // It is no error if nobody waits any more.
            let _ = reply.send(answer.clone().map(|(part, stamp)| (part.map(share), stamp)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(ranges: &[Range<u64>]) -> Vec<(u64, u64)> {
        let wants = ranges.iter().map(|range| (range.clone(), oneshot::channel().0));
        merge(wants.collect()).iter().map(|it| (it.range.start, it.range.end)).collect()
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
        let want = |range| {
            let (reply, answer) = oneshot::channel();
            ((range, reply), answer)
        };
        let (wants, answers): (_, Vec<_>) = [2..4, 5..9, 9..12].map(want).into_iter().unzip();
        let part = Part { bytes: Bytes::from_static(b"23456"), file_len: 7 };
        merge(wants).remove(0).deliver(&Ok((Some(part), None)));
        let shares = answers.into_iter().map(|mut it| it.try_recv().unwrap().unwrap().0.unwrap());
        assert_eq!(shares.map(|part| part.bytes).collect::<Vec<_>>(), ["23", "56", ""]);
    }
}
