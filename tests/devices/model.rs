//! A model with each of our layers, and its training by Burn's `Learner`.

use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::module::Module;
use burn::optim::SgdConfig;
use burn::tensor::{DType, Device, Tensor};
use burn::train::{
    ExecutionStrategy, InferenceStep, Learner, SupervisedTraining, TrainOutput, TrainStep,
};
use cube_nufft::burn::nn::{CgStep, GradientStep, Nufft};
use cube_nufft::burn::{LeastSquares, Operator};
use cube_nufft::operators::Route;
use cube_nufft::solve::Cg;
use cube_nufft::{Options, Result};

use crate::harness::{noise, values};

const SIZE: usize = 6;
pub const IMAGES: usize = 4;

#[derive(Module, Debug)]
pub struct Model {
    pub nufft: Nufft,
    descent: GradientStep,
    consistency: CgStep,
}

impl Model {
    pub fn new(device: &Device) -> Self {
        let points = noise(0, [20, 2], device, DType::F32) * 3.0;
        Self {
            nufft: Nufft::learnable(points, &[SIZE, SIZE], Options::new().unitary(true)).unwrap(),
            descent: GradientStep::new(0.3, device).unwrap(),
            consistency: CgStep::new(1.0, Cg::new(12), device).unwrap(),
        }
    }

    /// A sum over the images, as Burn adds up the gradients of its devices.
    pub fn loss(&self, images: Tensor<4>) -> Result<Tensor<1>> {
        let maps = noise(1, [1, 2, SIZE, SIZE, 2], &images.device(), DType::F32) * 0.5;
        let sense = Operator::sense(&self.nufft.plan()?, maps)?.with_route(Route::Toeplitz);
        let kspace: Tensor<4> = sense.forward(images.clone())?;
        let problem = LeastSquares::new(&sense, kspace)?;
        let estimate = self.descent.forward(&problem, problem.back_projection()?)?;
        Ok((self.consistency.forward(&problem, estimate)? - images).powi_scalar(2).sum())
    }

    fn parameters(&self) -> [Vec<f64>; 3] {
        let scalars = [&self.descent.size, &self.consistency.log_regulariser];
        let [size, regulariser] = scalars.map(|scalar| values(scalar.val()));
        [values(self.nufft.points.val()), size, regulariser]
    }
}

impl TrainStep for Model {
    type Input = Tensor<4>;
    type Output = ();

    fn step(&self, images: Tensor<4>) -> TrainOutput<()> {
        TrainOutput::new(self, self.loss(images).unwrap().backward(), ())
    }
}

impl InferenceStep for Model {
    type Input = Tensor<4>;
    type Output = ();

    fn step(&self, images: Tensor<4>) {
        assert!(values(self.loss(images).unwrap())[0].is_finite());
    }
}

/// Makes an image from each seed.
pub struct Images;

impl Batcher<usize, Tensor<4>> for Images {
    fn batch(&self, seeds: Vec<usize>, device: &Device) -> Tensor<4> {
        let image = |seed| noise(2 + seed, [1, SIZE, SIZE, 2], device, DType::F32);
        Tensor::cat(seeds.into_iter().map(image).collect(), 0)
    }
}

/// Takes `steps` of gradient descent on all the images, of which each device has `batch`. Gives the
/// model, and how far each parameter moved.
pub fn train(
    strategy: ExecutionStrategy,
    batch: usize,
    steps: usize,
    rate: f64,
) -> (Model, Vec<Vec<f64>>) {
    let model = Model::new(&strategy.main_device().clone().autodiff());
    let before = model.parameters();
    let loader = |images: usize| {
        let seeds = InMemDataset::new((0..images).collect());
        DataLoaderBuilder::new(Images).batch_size(batch).build(seeds)
    };
    let folder = tempfile::tempdir().unwrap();
    let result = SupervisedTraining::new(folder.path(), loader(IMAGES), loader(1))
        .with_application_logger(None)
        .with_training_strategy(strategy.into())
        .num_epochs(steps)
        .launch(Learner::new(model, SgdConfig::new().init(), rate));
    assert!(result.error.is_none(), "{:?}", result.error);
    let change = |(after, before): (Vec<f64>, Vec<f64>)| {
        after.iter().zip(before).map(|(after, before)| after - before).collect()
    };
    let changes = result.model.parameters().into_iter().zip(before).map(change).collect();
    (result.model, changes)
}
