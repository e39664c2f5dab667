import pytest
import torch

from pipeline.envs.images import Image
from pipeline.models.convolutions import ConvEncoder


@pytest.mark.parametrize(("shape", "height_axis"), [((4, 40, 44), 1), ((40, 44, 4), 0)])
def test_chunks_of_bytes_give_the_features_and_gradients_of_one_plain_pass(shape, height_axis):
    torch.manual_seed(0)
    encoder = ConvEncoder(Image(40, 44, 4, height_axis, pixels=True), features=8, brightest=255)
    pixels = torch.randint(256, (70, *shape), dtype=torch.uint8)
    floats = (pixels if height_axis else pixels.permute(0, 3, 1, 2)) / 255
    plain = encoder.dense(encoder.convolutions(floats).permute(0, 2, 3, 1).flatten(1)).relu()
    chunked = encoder(pixels)
    gradients = [torch.autograd.grad(each.square().mean(), list(encoder.parameters())) for each in (chunked, plain)]
    torch.testing.assert_close((chunked, gradients[0]), (plain, gradients[1]), rtol=1e-3, atol=1e-4)
