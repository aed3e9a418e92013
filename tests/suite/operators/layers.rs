//! The Burn modules train, save and load.

use burn::module::Module;
use burn::optim::{GradientsParams, SgdConfig};
use burn::store::{ModuleSnapshot, SafetensorsStore};
use burn::tensor::Tensor;
use cube_nufft::Options;
use cube_nufft::burn::nn::{CgStep, GradientStep, Nufft};
use cube_nufft::burn::{LeastSquares, Operator};
use cube_nufft::solve::Cg;

use super::scene::Input::*;
use super::scene::*;
use crate::harness::*;

#[derive(Module, Debug)]
struct Model {
    nufft: Nufft,
    step: GradientStep,
    cg: CgStep,
}

impl Model {
    fn new(points: Tensor<2>, learnable: bool, size: f64, regulariser: f64) -> Self {
        let (device, layer) =
            (device().autodiff(), if learnable { Nufft::learnable } else { Nufft::fixed });
        Self {
            nufft: layer(points.autodiff(), &[6, 5], Options::new().unitary(true)).unwrap(),
            step: GradientStep::new(size, &device).unwrap(),
            cg: CgStep::new(regulariser, Cg::new(30), &device).unwrap(),
        }
    }

    fn forward(&self, it: &Tensors) -> Tensor<4> {
        let sense = Operator::sense(&self.nufft.plan().unwrap(), it.get::<5>(Maps)).unwrap();
        let problem =
            LeastSquares::weighted(&sense, it.get::<4>(Data), it.get::<2>(Weights)).unwrap();
        self.cg.forward(&problem, self.step.forward(&problem, it.get(Image)).unwrap()).unwrap()
    }

    fn parameters(&self) -> [Vec<f64>; 3] {
        [
            reals(self.nufft.points.val()),
            reals(self.step.size.val()),
            reals(self.cg.log_regulariser.val()),
        ]
    }

    /// What [`Self::forward`] should give with these parameters.
    fn exact(&self, scene: &Scene) -> Vec<C> {
        let ([points, size, logarithm], mut scene) = (self.parameters(), scene.clone());
        (scene.values[Points as usize], scene.values[Regulariser as usize]) =
            (points, vec![logarithm[0].exp()]);
        let stepped = scene.each_item(|scene, item| {
            let image = scene.complexes(Image, item);
            let predicted = times(&scene.matrix(item), image);
            let misfit = predicted.iter().zip(scene.complexes(Data, item)).map(|(a, b)| a - b);
            let gradient = times(&scene.weighted_adjoint(item), &Vec::from_iter(misfit));
            image.iter().zip(gradient).map(|(x, slope)| x - size[0] * slope).collect()
        });
        scene.values[Image as usize] = bytemuck::cast_slice(&stepped).to_vec();
        scene.each_item(Scene::minimiser)
    }
}

#[test]
fn layers_train_only_what_is_learnable_and_load_what_they_saved() {
    let scene = Setup { per_item: false, ..Setup::new(&[6, 5]) }.scene();
    let tensors = scene.tensors(&[]);
    let points: Tensor<2> = tensors.get::<3>(Points).squeeze_dim(0);
    for learnable in [false, true] {
        let mut model = Model::new(points.clone(), learnable, 0.25, 2.0);
        let (before, mut optimizer, mut losses) =
            (model.parameters(), SgdConfig::new().init(), vec![]);
        assert_within(&complexes(model.forward(&tensors)), &model.exact(&scene), 1e-5, "untrained");
        for _ in 0..3 {
            let loss = model.forward(&tensors).powi_scalar(2).mean();
            let gradients = GradientsParams::from_grads(loss.backward(), &model);
            model = optimizer.step(0.1, model, gradients).valid().train();
            losses.extend(reals(loss));
        }
        assert!(losses.is_sorted_by(|earlier, later| earlier > later), "{losses:?}");
        let moved =
            Vec::from_iter(before.iter().zip(model.parameters()).map(|(old, new)| *old != new));
        assert_eq!(moved, [learnable, true, true]);

        let mut store = SafetensorsStore::from_bytes(None);
        model.save_into(&mut store).unwrap();
        let mut loaded = Model::new(points.zeros_like(), learnable, 1.0, 1.0);
        loaded
            .load_from(&mut SafetensorsStore::from_bytes(Some(store.get_bytes().unwrap())))
            .unwrap();
        assert_eq!(loaded.parameters(), model.parameters());
        assert_eq!(loaded.nufft.points.val().is_require_grad(), learnable);
        assert_within(&complexes(loaded.forward(&tensors)), &model.exact(&scene), 1e-5, "loaded");
    }
}

#[test]
fn a_nufft_layer_follows_its_model_to_another_device() {
    let scene = Setup::new(&[6, 5]).scene();
    let (tensors, host) = (scene.tensors(&[]), burn::tensor::Device::flex());
    let points = tensors.get::<3>(Points).narrow(0, 0, 1).squeeze_dim(0).to_device(&host);
    let layer =
        Nufft::fixed(points, &[6, 5], Options::new().unitary(true)).unwrap().to_device(&device());
    let mut plain = scene.clone();
    plain.values[Maps as usize].chunks_mut(2).for_each(|map| map.copy_from_slice(&[1.0, 0.0]));
    let matrix = plain.matrix(0)[..COUNT].to_vec();

    let samples: Tensor<3> = layer.forward(tensors.get::<4>(Image).narrow(0, 0, 1)).unwrap();
    let exact = times(&matrix, scene.complexes(Image, 0));
    assert_within(&complexes(samples.clone()), &exact, 1e-5, "forward");
    let image: Tensor<4> = layer.adjoint(samples).unwrap();
    assert_within(&complexes(image), &times(&hermitian(&matrix), &exact), 1e-5, "adjoint");
}
