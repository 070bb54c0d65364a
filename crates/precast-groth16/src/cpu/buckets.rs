//! Affine additions that share their inversions: six products each, where projective ones take ten.

use std::mem;

use super::field::{Affine, Coordinate, prefetch};

/// The additions that share an inversion. Their operands stay in the second-level cache.
const BATCH: usize = 512;
/// How many additions ahead a caller should ask for the memory that it will touch.
pub(crate) const LOOKAHEAD: usize = 8;

/// Many sums of points, added to in any order.
///
/// A point that meets another in its bucket leaves with it as a pair, and their sum comes back like any
/// new point. So no addition of a batch waits for another, even if all points go to one bucket.
pub(crate) struct Buckets<P: Affine> {
    resting: Vec<P>,
    pairs: Vec<Pair<P>>,
    /// The allocation of the last batch.
    spare: Vec<Pair<P>>,
}

/// Two finite points whose sum is finite.
struct Pair<P: Affine> {
    p: P,
    q: P,
    /// The denominator of the slope through them.
    run: P::Coordinate,
    bucket: usize,
}

impl<P: Affine> Buckets<P> {
    pub(crate) fn new(len: usize) -> Self {
        Self { resting: vec![P::identity(); len], pairs: Vec::new(), spare: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.resting.len()
    }

    #[inline]
    pub(crate) fn prefetch(&self, bucket: usize) {
        prefetch(&self.resting[bucket]);
    }

    /// Adds a finite `point` to a bucket, or subtracts it.
    #[inline]
    pub(crate) fn add(&mut self, bucket: usize, point: &P, negate: bool) {
        let mut point = *point;
        point.xy_mut().1.negate_if(negate);
        self.insert(bucket, &point);
        while self.pairs.len() >= BATCH {
            self.flush();
        }
    }

    /// The sum in each bucket.
    pub(crate) fn finish(mut self) -> Vec<P> {
        while !self.pairs.is_empty() {
            self.flush();
        }
        self.resting
    }

    #[inline]
    fn insert(&mut self, bucket: usize, point: &P) {
        let resting = &mut self.resting[bucket];
        let ((x, y), (new_x, new_y)) = (resting.xy(), point.xy());
        // Neither curve has a point of order two, so only the identity has y = 0.
        if y.is_zero() {
            *resting = *point;
            return;
        }
        if x != new_x || y == new_y {
            self.pairs.push(Pair { p: *resting, q: *point, run: Default::default(), bucket });
        }
        *resting = P::default();
    }

    fn flush(&mut self) {
        let mut pairs = mem::replace(&mut self.pairs, mem::take(&mut self.spare));
        add_pairs(&mut pairs);
        for pair in &pairs {
            self.insert(pair.bucket, &pair.q);
        }
        pairs.clear();
        self.spare = pairs;
    }
}

/// Leaves each pair's sum in its `q`, by Montgomery's trick.
fn add_pairs<P: Affine>(pairs: &mut [Pair<P>]) {
    let mut product = P::Coordinate::one();
    let mut slope = P::Coordinate::default();
    // Each q.y becomes the slope's numerator, times the denominators before it.
    for Pair { p, q, run, .. } in pairs.iter_mut() {
        let ((px, py), (qx, qy)) = (p.xy(), q.xy_mut());
        run.set_difference(qx, px);
        if run.is_zero() {
            // The tangent: 3x^2 / 2y.
            run.add(py);
            run.add(py);
            slope.set_square(px);
            *qy = slope;
            qy.add(&slope);
            qy.add(&slope);
        } else {
            qy.subtract(py);
        }
        qy.multiply(&product);
        product.multiply(run);
    }
    product.invert();
    for Pair { p, q, run, .. } in pairs.iter_mut().rev() {
        let ((px, py), (qx, qy)) = (p.xy(), q.xy_mut());
        slope.set_product(qy, &product);
        product.multiply(run);
        run.set_square(&slope);
        qx.add(px);
        qy.set_difference(run, qx);
        *qx = *qy;
        run.set_difference(px, qy);
        qy.set_product(run, &slope);
        qy.subtract(py);
    }
}
