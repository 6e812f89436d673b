// Templates, overloads and inlining, after one breakpoint.
namespace shop
{
template <typename Item> struct Cart {
    Item items[4];

    template <typename Visit> __attribute__((noinline)) void each(Visit visit) const
    {
        for (const Item &item : items)
            visit(item);
    }
};

volatile long sum;

inline void count(long amount)
{
    sum = sum + amount;
}

__attribute__((noinline)) void add(int amount)
{
    count(amount);
}

__attribute__((noinline)) void add(double amount)
{
    count(static_cast<long>(amount));
}

struct Till {
    template <typename Item> void operator()(const Item &item) const
    {
        add(item);
        count(1);
    }
};
} // namespace shop

int main(int argc, char **)
{
    __asm__ volatile("int3");
    for (int round = 0; round < 10; round++) {
        shop::Cart<int>{{argc}}.each(shop::Till());
        shop::Cart<double>{{1.5 * argc}}.each(shop::Till());
    }
    return 0;
}
