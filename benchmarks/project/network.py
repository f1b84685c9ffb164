from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width), nn.GELU())

    def forward(self, x):
        return x + self.body(x)


class Network(nn.Module):
    def __init__(self, width, depths):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, width, 4, 4), nn.Linear(width, 1000)
        self.stages = nn.Sequential(*[Block(width) for depth in depths for _ in range(depth)])

    def forward(self, x):
        return self.head(self.stages(self.stem(x)).mean((2, 3)))
