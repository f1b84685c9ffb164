import math

import torch
from project import Net, load_examples
from transformers import get_cosine_schedule_with_warmup

EPOCHS, ACCUMULATION = 3, 4

model = Net()
loader = torch.utils.data.DataLoader(load_examples(), batch_size=16, shuffle=True)
optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
updates = EPOCHS * math.ceil(len(loader) / ACCUMULATION)
scheduler = get_cosine_schedule_with_warmup(optimizer, updates // 10, updates)

for _ in range(EPOCHS):
    for i, batch in enumerate(loader, 1):
        (model(batch) / ACCUMULATION).backward()
        if i % ACCUMULATION == 0:
            optimizer.step()
            optimizer.zero_grad()
        scheduler.step()
