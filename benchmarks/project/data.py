from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def make_loader(settings, split):
    steps = transforms.Compose([transforms.RandomResizedCrop(224), transforms.ToTensor()])
    images = datasets.ImageFolder(f"{settings['root']}/{split}", steps)
    return DataLoader(images, batch_size=settings["batch_size"], shuffle=split == "train", num_workers=8)
