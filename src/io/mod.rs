//! Arrays in BART's `.cfl` and `.hdr`, safetensors, and with the `npy` feature NumPy's `.npy`.
//!
//! An [`Array`] is row-major whatever the file's layout, and has the indices that the program which
//! wrote it used. A header that disagrees with its data is an error before anything is sized by it.
//! A write replaces the file only once it is complete.
//!
//! ```
//! use cube_nufft::Complex;
//! use cube_nufft::io::{self, Array};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("image");
//! let image = Array::new(&[2, 3], vec![Complex::new(1.0f32, -1.0); 6])?;
//! io::write_cfl(&path, &image)?;
//! assert_eq!(io::read_cfl(&path)?, image);
//! # Ok::<(), cube_nufft::Error>(())
//! ```

mod array;
mod cfl;
mod element;
mod file;
#[cfg(feature = "npy")]
mod npy;
mod safetensors;
#[cfg(all(test, feature = "npy"))]
mod tests;

pub use array::{Array, Values};
pub use cfl::{read_cfl, write_cfl};
pub use file::write_whole;
#[cfg(feature = "npy")]
pub use npy::{read_npy, write_npy};
pub use safetensors::{read_safetensors, write_safetensors};
