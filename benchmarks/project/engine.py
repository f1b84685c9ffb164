import torch
from tqdm import tqdm


def train_one_epoch(model, loader, optimizer, scheduler, args):
    model.train()
    total_loss = 0.0
    for index, (images, labels) in enumerate(tqdm(loader)):
        loss = torch.nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
        (loss / args.accumulation).backward()
        total_loss += loss.item()
        if (index + 1) % args.accumulation == 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), args.clip)
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
    return total_loss / len(loader)


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    right = seen = 0
    for images, labels in loader:
        right += (model(images.cuda()).argmax(1) == labels.cuda()).sum().item()
        seen += len(labels)
    return right / seen
