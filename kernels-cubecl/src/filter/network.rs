//! Networks of `min` and `max` that sort and select. They are built while a kernel is compiled,
//! and the compiler drops the gates whose results are not used.

use cubecl::prelude::*;

/// A network of gates. Its wires are numbered: first the inputs, then a wire for each gate.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SortingNetwork {
    inputs: usize,
    gates: Vec<Gate>,
    outputs: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Gate {
    is_min: bool,
    a: usize,
    b: usize,
}

impl SortingNetwork {
    fn new(inputs: usize, build: impl FnOnce(&mut Self, &[usize]) -> Vec<usize>) -> Self {
        let mut network = Self { inputs, gates: Vec::new(), outputs: Vec::new() };
        network.outputs = build(&mut network, &Vec::from_iter(0..inputs));
        network
    }

    /// Sorts `len` inputs.
    pub fn sorting(len: usize) -> Self {
        Self::new(len, |network, wires| network.merge_runs(wires, 1))
    }

    /// Takes `runs + 1` sorted runs of `len`, and gives the medians of the first and the last `runs`.
    ///
    /// The two windows share the work of merging the runs that they have in common.
    pub fn two_medians(runs: usize, len: usize) -> Self {
        Self::new((runs + 1) * len, |network, wires| {
            let shared = network.merge_runs(&wires[len..runs * len], len);
            let ends = [&wires[..len], &wires[runs * len..]];
            ends.map(|end| network.select(&shared, end, runs * len / 2)).into()
        })
    }

    fn gate(&mut self, is_min: bool, a: usize, b: usize) -> usize {
        self.gates.push(Gate { is_min, a, b });
        self.inputs + self.gates.len() - 1
    }

    fn merge_runs(&mut self, wires: &[usize], len: usize) -> Vec<usize> {
        if wires.len() <= len {
            return wires.into();
        }
        let (left, right) = wires.split_at(wires.len() / len / 2 * len);
        let (left, right) = (self.merge_runs(left, len), self.merge_runs(right, len));
        self.merge(&left, &right)
    }

    /// Batcher's odd-even merge.
    fn merge(&mut self, a: &[usize], b: &[usize]) -> Vec<usize> {
        match (a, b) {
            ([], rest) | (rest, []) => rest.into(),
            (&[a], &[b]) => vec![self.gate(true, a, b), self.gate(false, a, b)],
            _ => {
                let [even, odd] = [0, 1].map(|first| {
                    let [a, b] = [a, b]
                        .map(|run| Vec::from_iter(run.iter().copied().skip(first).step_by(2)));
                    self.merge(&a, &b)
                });
                let mut merged = vec![even[0]];
                for place in 0..odd.len().max(even.len() - 1) {
                    let pair = [odd.get(place), even.get(place + 1)]
                        .map(|wire| Vec::from_iter(wire.copied()));
                    merged.extend(self.merge(&pair[0], &pair[1]));
                }
                merged
            }
        }
    }

    /// Of all ways to take `rank + 1` values from the fronts of two runs, the least top.
    fn select(&mut self, a: &[usize], b: &[usize], rank: usize) -> usize {
        let from_b = (rank + 1).saturating_sub(a.len())..=b.len().min(rank + 1);
        let tops = from_b.map(|from_b| match (a[..rank + 1 - from_b].last(), b[..from_b].last()) {
            (Some(&a), Some(&b)) => self.gate(false, a, b),
            (a, b) => *a.or(b).expect("at least one value is taken"),
        });
        let tops: Vec<_> = tops.collect();
        tops.into_iter().reduce(|a, b| self.gate(true, a, b)).expect("the rank is within the runs")
    }
}

#[cube]
pub(super) fn evaluate<N: Size>(
    inputs: &Sequence<Vector<i32, N>>,
    #[comptime] network: SortingNetwork,
) -> Sequence<Vector<i32, N>> {
    let mut wires = Sequence::<Vector<i32, N>>::new();
    #[unroll]
    for input in 0..comptime!(network.inputs) {
        wires.push(inputs[input]);
    }
    #[unroll]
    for number in 0..comptime!(network.gates.len()) {
        let gate = comptime!(network.gates[number]);
        let a = wires[comptime!(gate.a)];
        let b = wires[comptime!(gate.b)];
        wires.push(if comptime!(gate.is_min) { a.min(b) } else { a.max(b) });
    }
    let mut outputs = Sequence::new();
    #[unroll]
    for number in 0..comptime!(network.outputs.len()) {
        outputs.push(wires[comptime!(network.outputs[number])]);
    }
    outputs
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(network: &SortingNetwork, mut wires: Vec<bool>) -> Vec<bool> {
        for &Gate { is_min, a, b } in &network.gates {
            wires.push(if is_min { wires[a] & wires[b] } else { wires[a] | wires[b] });
        }
        network.outputs.iter().map(|&wire| wires[wire]).collect()
    }

    // A network that is right for all inputs of zeros and ones is right for any.
    #[test]
    fn sorting_networks_sort_all_bit_patterns() {
        for len in 1..=12 {
            let network = SortingNetwork::sorting(len);
            for pattern in 0..1u32 << len {
                let sorted = run(&network, (0..len).map(|bit| pattern >> bit & 1 == 1).collect());
                let ones = sorted.iter().filter(|&&bit| bit).count();
                assert!(sorted.is_sorted() && ones == pattern.count_ones() as usize);
            }
        }
    }

    #[test]
    fn both_medians_are_right_for_all_sorted_bit_patterns() {
        for (runs, len) in [(1, 1), (1, 4), (2, 4), (3, 3), (3, 9), (4, 2), (5, 5)] {
            let network = SortingNetwork::two_medians(runs, len);
            for pattern in 0..(len + 1).pow(runs as u32 + 1) {
                let zeros: Vec<_> =
                    (0..=runs as u32).map(|run| pattern / (len + 1).pow(run) % (len + 1)).collect();
                let bits = zeros.iter().flat_map(|&zeros| (0..len).map(move |at| at >= zeros));
                let expected =
                    zeros.windows(runs).map(|it| it.iter().sum::<usize>() <= runs * len / 2);
                assert!(run(&network, bits.collect()).into_iter().eq(expected), "{zeros:?}");
            }
        }
    }
}
