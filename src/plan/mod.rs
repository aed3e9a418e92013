//! Every transform, written once over an [`Engine`].
//!
//! A transform is up to three stages: spread from points, FFT along each axis, interpolate at
//! points. Type 1 has the first two, type 3 all three, gridding only the first, and the uniform FFT
//! only the second. The adjoint runs the same stages backwards, so type 2 needs no plan of its own.
//! A convolution is the adjoint FFTs, a product with a spectrum, and the FFTs. Coil maps turn images
//! into the modes that a call starts from, and the modes that it ends with into images.

mod build;
mod shape;
mod slabs;
#[cfg(feature = "kernels")]
mod slopes;
mod stages;

use std::sync::Arc;

pub(crate) use build::{Job, fft_vector};
pub(crate) use shape::{CloudShape, Signature, broadcast};

use crate::Result;
use crate::engine::{At, Direction, Engine, Fused};
use build::Tables;

/// One call of a [`Pipeline`].
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "remote", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Call {
    pub direction: Direction,
    /// For the adjoint of type 1 or of spreading: the axis along which to differentiate at the
    /// points. Type 2 multiplies each mode by its frequency, and interpolation gives the slope per
    /// cell.
    pub slope: Option<usize>,
}

impl From<Direction> for Call {
    fn from(direction: Direction) -> Self {
        Self { direction, slope: None }
    }
}

impl Call {
    /// Which of a [`Signature`]'s sides are the input and the output.
    pub fn sides(self) -> [usize; 2] {
        match self.direction {
            Direction::Forward => [0, 1],
            Direction::Adjoint => [1, 0],
        }
    }
}

/// A planned transform.
pub(crate) struct Pipeline<E: Engine> {
    engine: E,
    signature: Signature,
    /// None if there is nothing to sum.
    tables: Option<Arc<Tables<E>>>,
    sources: Option<E::Points>,
    targets: Option<E::Points>,
    /// For tracked points of types 1 and 2: a type 2 that ends in all their slopes at once.
    sloped: Option<Box<Self>>,
}

impl<E: Engine> Pipeline<E> {
    pub fn engine(&self) -> &E {
        &self.engine
    }

    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// How many values the output of `vectors` vectors has, if one buffer can hold them.
    pub fn output_len(&self, call: Call, vectors: usize) -> Result<usize> {
        let len = self.signature.len(call.sides()[1]);
        self.engine.check_buffer("values in the output", &[vectors, len])
    }

    /// Transforms `vectors` vectors, of which each point set has an equal, consecutive share.
    pub fn run(&self, call: Call, vectors: usize, input: &E::Values, output: &mut E::Values) {
        self.run_fused(call, vectors, &Fused::NONE, input, output);
    }

    /// The same with maps, for types 1 and 2 and convolutions, and with the spectrum that the latter
    /// need. There is at least one coil.
    pub fn run_fused(
        &self,
        call: Call,
        vectors: usize,
        fused: &Fused<'_, E>,
        input: &E::Values,
        output: &mut E::Values,
    ) {
        let output_len = self.signature.len(call.sides()[1]);
        let ends_in_images = call.direction == Direction::Forward || fused.spectrum.is_some();
        let coils = fused.maps.filter(|_| ends_in_images).map_or(1, |maps| maps.coils);
        if self.tables.is_none() {
            return self.engine.clear(output, vectors / coils * output_len);
        }
        self.run_until_last(call, vectors, fused, input, |stage, first, slab, from| {
            let to = At { values: &mut *output, start: first / coils * output_len };
            stage.run(&self.engine, first, slab, from, to);
        });
    }
}
